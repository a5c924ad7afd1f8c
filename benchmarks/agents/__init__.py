"""Reruns real coding agents and an eval through Runic, against a scripted model on loopback."""
