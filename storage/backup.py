"""A consistent copy of a store that is in use."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from storage.interfaces import StoreError
from storage.location import Kind, Location


def back_up(location: Location, empty_file: Path) -> None:
    if location.kind is Kind.POSTGRES:
        _dump(location.address, empty_file)
        return
    try:
        with closing(sqlite3.connect(location.address)) as connection:
            connection.execute("VACUUM INTO ?", (str(empty_file),))
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy the store: {error}") from error


def _dump(url: str, file: Path) -> None:
    if not shutil.which("pg_dump"):
        raise StoreError("a PostgreSQL store is copied with pg_dump; install PostgreSQL's client programs")
    password, environment = urlsplit(url).password, dict(os.environ)
    if password is not None:  # Other users can read a command line, but not an environment.
        environment["PGPASSWORD"] = unquote(password)
        url = url.replace(f":{password}@", "@", 1)
    command = ["pg_dump", "--format=custom", "--no-password", f"--file={file}", f"--dbname={url}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise StoreError(done.stderr)
