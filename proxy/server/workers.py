"""Runs several processes on one port. The parent keeps the sockets, so a worker's queue outlives it."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from prometheus_client import multiprocess

from proxy.errors import UsageError
from proxy.observe.log import Log
from proxy.observe.metrics import SHARED_FOLDER_VARIABLE
from proxy.server import loop
from proxy.server.serving import serve
from proxy.settings import Settings
from storage.interfaces import StoreError

RESTART_PAUSE_S = 0.5
POLL_S = 0.1

log = logging.getLogger("runic")


def _work(settings: Settings, listener: socket.socket, parent: Connection) -> None:
    """Serve in a worker. Tell the parent None once it serves, or why it cannot."""

    def stop_when_orphaned() -> None:
        wait([parent])
        os.kill(os.getpid(), signal.SIGTERM)

    # Ctrl-C reaches the whole group. The parent passes it on, and the worker must not get it twice.
    if sys.platform != "win32":
        os.setpgrp()
    threading.Thread(target=stop_when_orphaned, daemon=True).start()
    try:
        loop.run(serve(settings, listener, lambda: parent.send(None)))
    except StoreError as error:
        parent.send(str(error))
        sys.exit(1)


class _Worker:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        spawning = multiprocessing.get_context("spawn")
        self.listener = listener
        self.pipe, theirs = spawning.Pipe()
        self.process: BaseProcess = spawning.Process(target=_work, args=(settings, listener, theirs))
        self.process.start()
        theirs.close()

    def next_message(self) -> str | None:
        """Wait for its next message: None if it now serves, else what went wrong."""
        try:
            word: str | None = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            return f"it ended with status {self.process.exitcode}"
        return word

    def cause_of_exit(self) -> str:
        while (word := self.next_message()) is None:
            pass
        return word


def supervise(settings: Settings, listeners: list[socket.socket], on_ready: Callable[[], None]) -> None:
    """Run a worker for each socket until a signal comes, and replace any that dies."""
    signals: list[int] = []
    workers: list[_Worker] = []

    def pass_on(number: int, _: object = None) -> None:
        signals.append(number)
        for worker in workers:
            if worker.process.pid and worker.process.is_alive():
                os.kill(worker.process.pid, number)

    with tempfile.TemporaryDirectory(prefix="runic-metrics-") as folder, Log(settings.log_format).writing():
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        signal.signal(signal.SIGINT, pass_on)
        signal.signal(signal.SIGTERM, pass_on)
        try:
            workers += [_Worker(settings, listener) for listener in listeners]
            for worker in workers:
                if (problem := worker.next_message()) and not signals:
                    raise UsageError(problem)
            on_ready()
            while not signals:
                wait([worker.process.sentinel for worker in workers], POLL_S)
                for index, worker in enumerate(workers):
                    if not worker.process.is_alive() and not signals:
                        log.warning("replacing worker %s: %s", worker.process.pid, worker.cause_of_exit())
                        multiprocess.mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
                        time.sleep(RESTART_PAUSE_S)
                        workers[index] = _Worker(settings, worker.listener)
        finally:
            for listener in listeners:
                listener.close()
            pass_on(signal.SIGTERM)
            for worker in workers:
                worker.process.join()
        if problems := [worker.cause_of_exit() for worker in workers if worker.process.exitcode == 1]:
            raise UsageError(problems[0])
