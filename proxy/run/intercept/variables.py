"""Makes the variables that send a command's HTTPS connections to the run, and make it trust the run there."""

import contextlib
import json
import os
import ssl
import urllib.request
from collections.abc import Collection, Mapping
from pathlib import Path

import certifi
from yarl import URL

from proxy.errors import UsageError
from proxy.run.environment import LOOPBACK_NAMES
from proxy.run.intercept.tunnels import Tunnels

_NODE_PRELOAD = Path(__file__).with_name("node.cjs")
_PYTHON_PRELOAD = Path(__file__).with_name("python")
_BUNDLES = {
    "SSL_CERT_FILE": ("SSL_CERT_FILE",),
    "REQUESTS_CA_BUNDLE": ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    "CURL_CA_BUNDLE": ("CURL_CA_BUNDLE", "SSL_CERT_FILE"),
}
"""Each replaces a client's own authorities. Beside it, the variables that such a client reads, in order."""
_EXTRAS = "NODE_EXTRA_CA_CERTS"
"""This one adds to them."""


def find_users_proxy() -> URL | None:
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
    """Say whether any client could take this item of NO_PROXY to cover the host."""
    name = pattern.lower().rpartition("://")[2].removesuffix(f":{caught.port}").lstrip("*.").rstrip(".")
    return f".{caught.raw_host}".endswith(name) if name else True


def proxy_variables(
    environment: Mapping[str, str], caught: Collection[URL], proxy_url: str
) -> dict[str, str]:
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


def preload_variables(environment: Mapping[str, str], tunnels: Tunnels, authority: bytes) -> dict[str, str]:
    """Give the variables that load a script into Node and Python, for clients that heed no proxy."""
    node = f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}"
    facts = {"port": tunnels.port, "heads": tunnels.connect_heads(), "authority": authority.decode()}
    return {
        "NODE_OPTIONS": f"{node} {environment.get('NODE_OPTIONS', '')}".strip(),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(_PYTHON_PRELOAD), environment.get("PYTHONPATH")))),
        "RUNIC_TUNNELS": json.dumps(facts),
    }


def _read_certificates(path: str) -> bytes:
    """Read a file, or a folder in OpenSSL's layout. What cannot be read was not trusted either."""
    found = []
    for file in sorted(Path(path).glob("*.[0-9]")) if os.path.isdir(path) else [Path(path)]:
        with contextlib.suppress(OSError):
            found.append(file.read_bytes())
    return b"\n".join(found)


def _default_certificates(environment: Mapping[str, str]) -> bytes:
    """Collect what a client trusts unless told: the system's authorities, and certifi's."""
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    paths = (certifi.where(), *environment.get("SSL_CERT_DIR", "").split(os.pathsep))
    return b"\n".join(
        (*(ssl.DER_cert_to_PEM_cert(each).encode() for each in system), *map(_read_certificates, paths))
    )


def trust_variables(authority: bytes, environment: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Write files that add the authority to those trusted so far, and give the variables that name them."""
    usual = _default_certificates(environment)
    trusted = {_EXTRAS: _read_certificates(environment.get(_EXTRAS, ""))}
    for variable, read in _BUNDLES.items():
        chosen = next(filter(None, map(environment.get, read)), None)
        trusted[variable] = _read_certificates(chosen) if chosen else usual
    paths = {variable: folder / f"{variable.lower()}.pem" for variable in trusted}
    for variable, path in paths.items():
        path.write_bytes(authority + trusted[variable])
    return {variable: str(path) for variable, path in paths.items()}
