"""Cassettes and exports: their formats, their secrets, and how they are replayed and brought up to date."""
