"""Where entries and events are kept. Nothing here knows of HTTP or models."""
