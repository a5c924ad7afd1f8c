"""Works out a request's cache key and policy, and which requests count as the same. No I/O, and no clock."""
