"""What a request asks for, and what counts as the same request. No I/O, and no clock."""
