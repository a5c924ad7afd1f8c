"""Logs and metrics, kept off the hot path."""
