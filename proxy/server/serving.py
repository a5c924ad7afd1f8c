"""Runs one process's server, from its first connection to a clean stop."""

import asyncio
import contextlib
import gc
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

from proxy import limits
from proxy.http.internals import Server
from proxy.observe.log import Log
from proxy.server.loop import handle_signal
from proxy.server.sockets import BACKLOG, allow_many_connections
from proxy.server.wiring import Service
from proxy.settings import Settings
from storage.location import opened

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@contextlib.asynccontextmanager
async def serving(
    service: Service, listener: socket.socket, handler: Handler | None = None
) -> AsyncIterator[asyncio.Event]:
    """Serve during a block. Then give calls under way time to finish, unless the yielded event is set."""
    server = Server(
        handler or service.app.handle,
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        max_line_size=limits.MAX_HEADER_BYTES,
        max_field_size=limits.MAX_HEADER_BYTES,
    )
    runner, hurry = web.ServerRunner(server, shutdown_timeout=0.5), asyncio.Event()
    admission = service.admission

    def busy() -> bool:
        unsent = any(c.transport and c.transport.get_write_buffer_size() for c in server.connections)
        return bool(admission.requests or admission.calls or unsent)

    async with service.running():
        await runner.setup()
        site = web.SockSite(runner, listener, backlog=BACKLOG)
        await site.start()
        try:
            yield hurry
        finally:
            admission.draining = True
            await site.stop()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(limits.SHUTDOWN_S):
                    while busy() and not hurry.is_set():
                        await asyncio.sleep(0.02)
            await service.flights.stop()
            await runner.cleanup()


async def serve(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. A second Ctrl-C does not wait for calls under way."""
    stop = asyncio.Event()
    allow_many_connections()
    with Log(settings.log_format).writing() as log:
        async with opened(settings.store) as store:
            service = Service(settings, store)
            service.activity.listeners.append(log.write_reports)
            async with serving(service, listener) as hurry:

                def on_signal(number: int) -> None:
                    (hurry if stop.is_set() and number == signal.SIGINT else stop).set()

                for number in (signal.SIGINT, signal.SIGTERM):
                    handle_signal(number, on_signal)
                # Requests make many short-lived objects and few cycles; the default collects far too often.
                gc.freeze()
                gc.set_threshold(20_000, 20, 20)
                on_ready()
                await stop.wait()
