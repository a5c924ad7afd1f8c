"""The variables that send a command's HTTPS connections to the run."""

import json
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from yarl import URL

from proxy.errors import UsageError
from proxy.run.intercept.tunnels import LOOPBACK

_NODE_PRELOAD = Path(__file__).with_name("node.cjs")


def users_proxy() -> URL | None:
    """The one that the command would have used for HTTPS."""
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


def proxied(
    environment: Mapping[str, str], caught: URL, proxy_port: int, outer: URL | None
) -> dict[str, str]:
    """The environment with the run as its HTTPS proxy, and with no exemption for the caught host."""
    login = "".join(outer.raw_authority.rpartition("@")[:2]) if outer else ""
    exempt = (environment.get("no_proxy") or environment.get("NO_PROXY") or "").replace(",", " ").split()
    unused = ("http_proxy", "all_proxy") if "*" in exempt else ()
    return (
        {name: value for name, value in environment.items() if name.lower() not in unused}
        | dict.fromkeys(("https_proxy", "HTTPS_PROXY"), f"http://{login}{LOOPBACK}:{proxy_port}")
        | dict.fromkeys(
            ("no_proxy", "NO_PROXY"), ",".join(item for item in exempt if not _exempts(item, caught))
        )
    )


def for_node(environment: Mapping[str, str], caught: URL, tls_port: int) -> dict[str, str]:
    preload = f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}"
    return {
        "NODE_OPTIONS": f"{preload} {environment.get('NODE_OPTIONS', '')}".strip(),
        "RUNIC_NODE_INTERCEPT": f"{caught.raw_host} {caught.port} {tls_port}",
    }
