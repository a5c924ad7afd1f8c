"""The hot path: decision, look-up, then a replay or a flight to the upstream."""
