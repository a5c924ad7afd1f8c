"""A throwaway PostgreSQL on loopback, for benchmarks and tests."""

import contextlib
import itertools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.ports import free_port

START_S = 60.0
STOP_S = 60.0
USER = "runic"


class PostgresError(Exception):
    pass


class NoPostgresError(PostgresError):
    pass


def find_programs() -> Path:
    """The folder of the server's programs. Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if initdb := debian[-1] if debian else shutil.which("initdb"):
        return Path(initdb).resolve().parent
    raise NoPostgresError("PostgreSQL's server is not installed (on Debian: apt-get install postgresql)")


class Cluster:
    def __init__(self, programs: Path, folder: Path, settings: dict[str, str]) -> None:
        self.programs = programs
        self.port = free_port()
        self.password = secrets.token_hex(16)
        self.url = ""
        """Of a database that is empty at first."""
        self._folder = folder
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
        self._numbers = itertools.count(1)
        self._server: subprocess.Popen[bytes] | None = None
        ours = {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": USER, "PGPASSWORD": self.password}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        self._options: dict[str, Any] = {"cwd": folder, "env": inherited | ours, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:  # The server refuses to run as root.
            shutil.chown(folder, "nobody")
            self._options |= {"user": "nobody", "group": 65534, "extra_groups": []}

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run([self.programs / program, *arguments], capture_output=True, **self._options)
        if done.returncode:
            raise PostgresError(f"{program} failed: {done.stderr.decode(errors='replace').strip()}")

    def initialise(self) -> None:
        password_file = self._folder / "password"
        password_file.write_text(self.password)
        password_file.chmod(0o644)  # For the server's user. The folder keeps others out.
        access = (f"--username={USER}", "--pwfile=password", "--auth=scram-sha-256")
        self._run("initdb", "--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", *access)

    def start(self) -> None:
        """Returns once it takes connections. A restart keeps the port."""
        if self._server:
            return
        log = self._folder / "log"
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with log.open("ab") as output:
            command = [str(self.programs / "postgres"), "-D", "data", *settings]
            self._server = subprocess.Popen(command, stdout=output, stderr=output, **self._options)
        give_up = time.monotonic() + START_S
        while self._server.poll() is None and time.monotonic() < give_up:
            if self._is_ready(self._server.pid):
                return
            time.sleep(0.02)
        self.stop(crash=True)
        raise PostgresError(f"PostgreSQL did not start: {log.read_text(errors='replace')[-500:]}")

    def _is_ready(self, pid: int) -> bool:
        with contextlib.suppress(FileNotFoundError):
            words = (self._folder / "data" / "postmaster.pid").read_text().split()
            return words[:1] == [str(pid)] and words[-1] == "ready"
        return False

    def stop(self, *, crash: bool = False) -> None:
        """A crash writes nothing more, so the next start recovers from the write-ahead log."""
        if self._server:
            self._server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._server.wait(STOP_S)
            self._server = None

    def restart(self, *, crash: bool = False) -> None:
        self.stop(crash=crash)
        self.start()

    def new_database(self, *createdb_options: str) -> str:
        """The URL of another empty database."""
        name = f"runic_{next(self._numbers)}"
        self._run("createdb", *createdb_options, name)
        return f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/{name}"


@contextlib.contextmanager
def postgres_cluster(**settings: str) -> Iterator[Cluster]:
    """Running, with PostgreSQL's default settings unless told. Raises NoPostgresError."""
    programs = find_programs()
    with tempfile.TemporaryDirectory(prefix="runic-postgres-") as folder:
        cluster = Cluster(programs, Path(folder), settings)
        cluster.initialise()
        try:
            cluster.start()
            cluster.url = cluster.new_database()
            yield cluster
        finally:
            cluster.stop(crash=True)
