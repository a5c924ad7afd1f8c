"""Completes the bill: settles the misses whose cost was unknown, and compares it with the upstream's."""
