"""Runic: an exact caching proxy in front of OpenRouter."""
