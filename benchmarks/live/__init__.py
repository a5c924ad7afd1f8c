"""Checks the ledger against the real service, for a few cents."""
