"""The APIs that are cached: what is particular to each."""
