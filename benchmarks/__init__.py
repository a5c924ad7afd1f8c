"""Benchmarks that start real proxies and measure them from outside."""
