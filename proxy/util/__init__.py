"""Small helpers that know nothing of proxies."""
