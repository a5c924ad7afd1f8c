"""Tells why a request missed, and which rules would make it a hit. Start reading at `comparison.py`."""
