"""Answers every request that is meant for an upstream, from the cache or by a call. Start at `handler`."""
