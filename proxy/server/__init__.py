"""Puts a proxy together and runs it: routing, sockets, signals and worker processes."""
