"""Rewrites the names in a stored answer, or declines."""
