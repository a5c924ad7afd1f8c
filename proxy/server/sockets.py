"""Opens the listening sockets, and raises the limit on connections."""

import contextlib
import errno
import socket
import sys

from proxy import limits
from proxy.errors import UsageError

BACKLOG = 4096


def _bind(host: str, port: int, *, shared: bool) -> socket.socket:
    family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    listener = socket.create_server(address, family=family, backlog=BACKLOG, reuse_port=shared)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Connections inherit it: it drops callers that stop reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(limits.CALLER_SILENCE_S * 1000))
    return listener


def listen(host: str, port: int, count: int = 1) -> list[socket.socket]:
    """Open a socket for each worker. Linux spreads connections evenly over sockets that share a port."""
    try:
        alone = _bind(host, port, shared=False)
        if count == 1 or sys.platform != "linux":
            return [alone] * count
        with alone:  # It proved that no other server shares the port.
            port = alone.getsockname()[1]
        return [_bind(host, port, shared=True) for _ in range(count)]
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(
                f"port {port} is taken on {host}; stop what uses it, or choose a --port"
            ) from None
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (")[0]
        raise UsageError(f"cannot listen on {host} port {port}: {cause}; check --host and --port") from None


def origin_of(listener: socket.socket) -> str:
    """Return the URL at which a client on this machine finds a socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def allow_many_connections() -> None:
    """Raise the limit on open files. Each call takes two, and the usual limit is 1,024 or fewer."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (16 * limits.MAX_CALLS, 10_240, hard):
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
                return
