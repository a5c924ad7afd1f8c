"""The model routes: one driver for those that are cached, and a passthrough for the rest."""
