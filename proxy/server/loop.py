"""Runs the event loop, and passes signals to it."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def run_command(main: Coroutine[Any, Any, T]) -> T:
    """Run a command's work. SIGTERM and SIGHUP then unwind it as Ctrl-C does, so that it cleans up."""
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    return run(main)


def handle_signal(number: int, handler: Callable[[int], object]) -> None:
    """Call the handler in the running loop. A signal may also come after that has closed."""
    loop = asyncio.get_running_loop()
    signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(handler, number))
