"""Why a request missed, and which flags would turn misses into hits."""
