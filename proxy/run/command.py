"""The child process: its environment, its signals and its exit status."""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

from proxy.decision.scope import key_scope

KEY_VARIABLES = ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


class NotStartedError(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def dummy_keys(environment: Mapping[str, str]) -> dict[str, str]:
    """One for each variable, so that the proxy can tell which key a dummy stands for."""
    return {
        name: "offline-" + name.lower().replace("_", "-")
        for name in KEY_VARIABLES
        if name.endswith("_KEY") or environment.get(name)
    }


def true_scopes(environment: Mapping[str, str]) -> dict[str, str]:
    """Entries are private to a key, so a dummy must find those of the key that it replaced."""
    dummies = dummy_keys(environment)
    scopes = {}
    for names in (*itertools.permutations(dummies, 1), *itertools.permutations(dummies, 2)):
        real = dict.fromkeys(os.fsencode(environment.get(name, "").strip()) for name in names)
        scopes[key_scope(tuple(dummies[name].encode() for name in names))] = key_scope(
            tuple(filter(None, real))
        )
    return scopes


def environment_for(origin: str, *, offline: bool) -> dict[str, str]:
    environment = dict(os.environ)
    environment |= dict.fromkeys(
        ("OPENAI_BASE_URL", "OPENROUTER_API_BASE", "RUNIC_BASE_URL"), f"{origin}/api/v1"
    )
    environment["ANTHROPIC_BASE_URL"] = f"{origin}/api"
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
    if exempt != "*" and any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        environment |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (exempt, "127.0.0.1"))))
    return environment | dummy_keys(os.environ) if offline else environment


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
        child = subprocess.Popen(command, env=environment)
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        raise NotStartedError(f"cannot run {command[0]}: {error.strerror}", status) from None
    status = await asyncio.to_thread(child.wait)
    return 128 - status if status < 0 else status
