"""Checks a stored answer for a request that differs in hidden text, and rewrites its names."""
