"""Finds the flags that would turn misses into hits."""
