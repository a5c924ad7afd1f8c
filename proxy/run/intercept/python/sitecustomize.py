"""Loaded into each Python process of a run, to catch clients that heed no proxy or certificate variable.

A caught host resolves to a made-up loopback address, and a connection to that address becomes a tunnel
through the run's proxy. Other hosts are left alone. Any Python from 3.7 on may load this file, so it
imports nothing of Runic's.
"""

from __future__ import annotations

import json
import os
import socket
import ssl
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any

_RUN = json.loads(os.environ.get("RUNIC_TUNNELS", '{"heads": {}}'))
_HOSTS = sorted({target.rpartition(":")[0] for target in _RUN["heads"]})
_ADDRESS_OF = {host: f"127.82.117.{n}" for n, host in enumerate(_HOSTS, 1)}
_HOST_AT = {address: host for host, address in _ADDRESS_OF.items()}


def _normalise_host(host: Any) -> str:
    return (host.decode("latin-1") if isinstance(host, bytes) else str(host)).lower().rstrip(".")


def _is_caught(host: Any, port: Any) -> bool:
    return f"{_normalise_host(host)}:{port}" in _RUN["heads"]


def _getaddrinfo(host: Any, port: Any, *rest: Any, _real: Any = socket.getaddrinfo, **named: Any) -> Any:
    if _is_caught(host, port):
        address = (_ADDRESS_OF[_normalise_host(host)], int(port))
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", address)]
    return _real(host, port, *rest, **named)


def _connect(self: socket.socket, address: Any, _real: Any = socket.socket.connect) -> None:
    """Connect a socket to the run's proxy if its host is intercepted, and otherwise as usual."""
    host = isinstance(address, tuple) and _HOST_AT.get(address[0], _normalise_host(address[0]))
    if not (host and self.family == socket.AF_INET and _is_caught(host, address[1])):
        _real(self, address)
        return
    timeout = self.gettimeout()
    self.settimeout(None)  # It is on loopback, so even an event loop can wait for it.
    _real(self, ("127.0.0.1", _RUN["port"]))
    os.write(self.fileno(), _RUN["heads"][f"{host}:{address[1]}"].encode())
    self.settimeout(timeout)


def _add_trust(wrap: Any) -> Any:
    def wrapped(self: ssl.SSLContext, *arguments: Any, **named: Any) -> Any:
        if _normalise_host(named.get("server_hostname")) in _ADDRESS_OF:
            self.load_verify_locations(cadata=_RUN["authority"])
        return wrap(self, *arguments, **named)

    return wrapped


def _patch_uvloop(module: Any) -> None:
    async def getaddrinfo(self: Any, host: Any, port: Any, **named: Any) -> Any:
        if _is_caught(host, port):
            return _getaddrinfo(host, port)
        return await super(module.Loop, self).getaddrinfo(host, port, **named)

    async def create_connection(
        self: Any, factory: Any, host: Any = None, port: Any = None, **named: Any
    ) -> Any:
        if _is_caught(name := _HOST_AT.get(host, host), port):
            if named.get("ssl") and not named.get("server_hostname"):
                named["server_hostname"] = name
            named["sock"], host, port = socket.create_connection((name, port)), None, None
        return await super(module.Loop, self).create_connection(factory, host, port, **named)

    module.Loop.getaddrinfo, module.Loop.create_connection = getaddrinfo, create_connection


def _patch_aiohttp_resolver(module: Any) -> None:
    module.DefaultResolver = module.ThreadedResolver


class _PatchOnImport:
    """Patches the libraries that resolve names in C, without `socket`, if the program imports them."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        patch = {"uvloop": _patch_uvloop, "aiohttp.resolver": _patch_aiohttp_resolver}.get(name)
        spec: Any = patch and PathFinder.find_spec(name, path)
        if patch and spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), patch(module))
        return spec or None


def _run_shadowed_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if _HOSTS:
    for _owner, _name, _replacement in (
        (socket, "getaddrinfo", _getaddrinfo),
        (socket.socket, "connect", _connect),
        (ssl.SSLContext, "wrap_socket", _add_trust(ssl.SSLContext.wrap_socket)),
        (ssl.SSLContext, "wrap_bio", _add_trust(ssl.SSLContext.wrap_bio)),
    ):
        setattr(_owner, _name, _replacement)
    sys.meta_path.insert(0, _PatchOnImport())
_run_shadowed_sitecustomize()
