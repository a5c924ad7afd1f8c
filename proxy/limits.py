"""Every limit, with its unit. docs/reference/limits.md states them for users."""

KIB = 1024
MIB = 1024 * KIB

# One request
MAX_BODY_BYTES = 64 * MIB
MAX_JSON_DEPTH = 200
MAX_JSON_VALUES = 4_000_000
MAX_HEADER_BYTES = 64 * KIB
MAX_NAME_BYTES = 256
MAX_SAMPLE = 10**9
MAX_IGNORED_POINTERS = 100
MAX_PATTERNS = 100
MAX_PATTERN_BYTES = 1000

# One answer
MAX_ENTRY_BYTES = 64 * MIB
MAX_VECTOR_BATCH_BYTES = 256 * MIB
"""Of a reply whose vectors are stored one by one."""
UPSTREAM_CONNECT_S = 30.0
UPSTREAM_SILENCE_S = 600.0
CALLER_SILENCE_S = 600.0
AFTER_OUTPUT_S = 10.0
"""How long a stream whose output has finished is read on after every caller has left."""
AFTER_LAST_EVENT_S = 1.0
"""How long an upstream may take to close a stream that has had its terminal event."""

# One process
MAX_CALLS = 4096
MAX_BUFFERED_BYTES = 1024 * MIB
HOT_ENTRY_BYTES = 64 * MIB
KNOWN_BODY_BYTES = 24 * MIB
KNOWN_HEADER_BYTES = 4 * MIB
UNANSWERED_BYTES = 8 * MIB
INLINE_WORK_BYTES = 256 * KIB
"""Larger bodies are decoded, parsed and hashed on a thread, so that other callers go on."""
SHUTDOWN_S = 30.0

# The store
STORE_WAIT_S = 1.8
"""How long a caller waits for the store, leaving room within the promised 2 s."""
MAX_QUEUED_EVENTS = 100_000
MAX_QUEUED_BYTES = 256 * MIB
REMOVAL_POLL_S = 0.25
TOKEN_RECHECK_S = 0.5
CLAIM_LEASE_S = 6.0

# Reports
PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
EXPLAIN_CANDIDATES = 1000
