"""Runs the command as a child process, passing on signals and its exit status."""

import asyncio
import atexit
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from proxy.errors import UsageError
from proxy.server.loop import handle_signal

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
GROUP_SIGNAL_S = 0.1
"""How long a signal that was sent to the whole process group may take to show."""


class GroupSignalDetector:
    """Tells a signal for the whole process group from one for this process alone.

    Ctrl-C, `timeout` and systemd signal the group, so the command has the signal already. `kill PID` does
    not. The signal itself does not say which it is, so an idle process waits in the group: if it dies of
    the signal too, the group got it.
    """

    def __init__(self) -> None:
        self._idle = self._start()

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        return subprocess.Popen(
            "ulimit -c 0; exec cat", shell=True, env={}, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
        )

    async def group_got(self, number: int) -> bool:
        idle = self._idle
        with contextlib.suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(idle.wait, GROUP_SIGNAL_S)
        if idle.returncode is not None and idle is self._idle:
            self.close()
            self._idle = self._start()
        return idle.returncode == -number

    def close(self) -> None:
        self._idle.kill()
        self._idle.communicate()


def _die_of_sigint() -> None:
    """A shell stops its loop after Ctrl-C only if the program that it waited for died of the signal."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)


async def run_child(
    command: Sequence[str], environment: Mapping[str, str], on_late_signal: Callable[[], None]
) -> int:
    """Return the status as a shell gives it. Later signals do not stop this process: it has work to save."""
    checks: dict[int, asyncio.Task[None]] = {}

    async def pass_on(number: int) -> None:
        already = await detector.group_got(number) if detector else number == signal.SIGINT
        with contextlib.suppress(ProcessLookupError):
            if not already or (detector and os.getpgid(child.pid) != os.getpgrp()):
                child.send_signal(number)

    def on_signal(number: int) -> None:
        if child.returncode is not None:
            on_late_signal()
        elif number not in checks or checks[number].done():
            checks[number] = asyncio.create_task(pass_on(number))

    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN or number == signal.SIGINT:  # As under nohup.
            handle_signal(number, on_signal)
    # After the handlers, or its idle process would inherit a SIGINT that a script's `&` had set to ignore.
    detector = GroupSignalDetector() if os.name == "posix" else None
    try:
        # Our own files are not inheritable. Those that the shell or make handed down are the command's.
        child = subprocess.Popen(command, env=environment, close_fds=False)
        status = await asyncio.to_thread(child.wait)
        await asyncio.gather(*checks.values())
    except OSError as error:
        failure = UsageError(f"cannot run {command[0]}: {error.strerror}")
        failure.exit_status = 127 if isinstance(error, FileNotFoundError) else 126
        raise failure from None
    finally:
        if detector:
            detector.close()
    if status == -signal.SIGINT:
        atexit.register(_die_of_sigint)
    return 128 - status if status < 0 else status
