"""Stores entries and events. Nothing here knows of HTTP or models."""
