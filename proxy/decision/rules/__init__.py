"""Ignores, masks and renames: how they are read, and what they make of params."""
