"""Tells why a request missed, and which rules would make it a hit. Start at `rule_search.py`."""
