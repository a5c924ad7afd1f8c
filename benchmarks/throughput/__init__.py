"""How fast and how lean the proxy is, beside bare aiohttp and its peers: `make bench`."""
