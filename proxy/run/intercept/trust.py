"""The certificate files that make a command trust one more authority, and all that it trusted before."""

import contextlib
import os
import ssl
from collections.abc import Mapping
from pathlib import Path

import certifi

_BUNDLES = {
    "SSL_CERT_FILE": ("SSL_CERT_FILE",),
    "REQUESTS_CA_BUNDLE": ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    "CURL_CA_BUNDLE": ("CURL_CA_BUNDLE", "SSL_CERT_FILE"),
}
"""Each replaces a client's own authorities. Beside it, the variables that such a client reads, in order."""
_EXTRAS = "NODE_EXTRA_CA_CERTS"
"""This one adds to them."""


def _certificates_at(path: str) -> bytes:
    """Those of a file, or of a folder in OpenSSL's layout. What cannot be read was not trusted either."""
    found = []
    for file in sorted(Path(path).glob("*.[0-9]")) if os.path.isdir(path) else [Path(path)]:
        with contextlib.suppress(OSError):
            found.append(file.read_bytes())
    return b"\n".join(found)


def _usual(environment: Mapping[str, str]) -> bytes:
    """What a client trusts unless told: the system's authorities, or those that come with its library."""
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    paths = (certifi.where(), *environment.get("SSL_CERT_DIR", "").split(os.pathsep))
    return b"\n".join(
        (*(ssl.DER_cert_to_PEM_cert(each).encode() for each in system), *map(_certificates_at, paths))
    )


def trusting(authority: bytes, environment: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Writes the files into the folder, and gives the variables that name them."""
    usual = _usual(environment)
    trusted = {_EXTRAS: _certificates_at(environment.get(_EXTRAS, ""))}
    for variable, read in _BUNDLES.items():
        chosen = next(filter(None, map(environment.get, read)), None)
        trusted[variable] = _certificates_at(chosen) if chosen else usual
    paths = {variable: folder / f"{variable.lower()}.pem" for variable in trusted}
    for variable, path in paths.items():
        path.write_bytes(authority + trusted[variable])
    return {variable: str(path) for variable, path in paths.items()}
