"""Ignores, masks and renames: how they are read, and how they are applied to a request."""
