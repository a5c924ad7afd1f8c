"""The child process: its signals and its exit status."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class NotStartedError(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def _terminal_sent_it(number: int) -> bool:
    """Ctrl-C goes to the whole foreground group. Passed on, it would reach the command twice."""
    if os.name == "nt" or number not in (signal.SIGINT, signal.SIGQUIT):
        return number == signal.SIGINT
    with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


async def run_command(
    command: Sequence[str], environment: Mapping[str, str], on_late_signal: Callable[[], None]
) -> int:
    """Its status as a shell gives it. Signals after its end do not stop this process: it has work to save."""
    loop = asyncio.get_running_loop()

    def pass_on(number: int) -> None:
        if child.returncode is not None:
            on_late_signal()
        elif not _terminal_sent_it(number):
            child.send_signal(number)

    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN or number == signal.SIGINT:  # As under nohup.
            signal.signal(
                number, lambda number, _: loop.is_closed() or loop.call_soon_threadsafe(pass_on, number)
            )
    try:
        # Our own files are not inheritable. Those that the shell or make handed down are the command's.
        child = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        raise NotStartedError(f"cannot run {command[0]}: {error.strerror}", status) from None
    status = await asyncio.to_thread(child.wait)
    return 128 - status if status < 0 else status
