"""The variables that send a command's HTTPS connections to the run."""

import json
import os
import urllib.request
from collections.abc import Collection, Mapping
from pathlib import Path

from yarl import URL

from proxy.errors import UsageError
from proxy.run.environment import LOOPBACK_NAMES
from proxy.run.intercept.tunnels import Tunnels

_NODE_PRELOAD = Path(__file__).with_name("node.cjs")
_PYTHON_PRELOAD = Path(__file__).with_name("python")


def users_proxy() -> URL | None:
    """Find the proxy that the command would have used for HTTPS."""
    proxies = urllib.request.getproxies()
    if not (text := (proxies.get("https") or proxies.get("all") or "").strip()):
        return None
    try:
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError(url.scheme)
    except ValueError:
        raise UsageError(
            "--intercept can pass other hosts on only to an HTTP proxy; set HTTPS_PROXY to an http:// URL"
        ) from None
    return url


def _exempts(pattern: str, caught: URL) -> bool:
    """Whether any client could take this item of NO_PROXY to cover the host."""
    name = pattern.lower().rpartition("://")[2].removesuffix(f":{caught.port}").lstrip("*.").rstrip(".")
    return f".{caught.raw_host}".endswith(name) if name else True


def proxied(environment: Mapping[str, str], caught: Collection[URL], proxy_url: str) -> dict[str, str]:
    """Make the run the environment's HTTPS proxy, with no exemption for a caught host."""
    exempt = (environment.get("no_proxy") or environment.get("NO_PROXY") or "").replace(",", " ").split()
    unused = ("http_proxy", "all_proxy") if "*" in exempt else ()
    kept = (
        item
        for item in dict.fromkeys((*exempt, *LOOPBACK_NAMES))
        if not any(_exempts(item, url) for url in caught)
    )
    return (
        {name: value for name, value in environment.items() if name.lower() not in unused}
        | dict.fromkeys(("https_proxy", "HTTPS_PROXY"), proxy_url)
        | dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(kept))
    )


def preloading(environment: Mapping[str, str], tunnels: Tunnels, authority: bytes) -> dict[str, str]:
    """Give the variables that load a script into Node and Python, for clients that heed no proxy."""
    node = f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}"
    facts = {"port": tunnels.port, "heads": tunnels.connect_heads(), "authority": authority.decode()}
    return {
        "NODE_OPTIONS": f"{node} {environment.get('NODE_OPTIONS', '')}".strip(),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(_PYTHON_PRELOAD), environment.get("PYTHONPATH")))),
        "RUNIC_TUNNELS": json.dumps(facts),
    }
