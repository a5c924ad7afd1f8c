"""Finds the request that is nearest to another, and where the two differ."""
