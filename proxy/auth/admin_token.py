"""Makes an admin token when Runic is given none, and keeps it in a private file."""

import contextlib
import logging
import os
import secrets
import tempfile
from pathlib import Path
from urllib.parse import quote

from proxy.errors import UsageError
from storage.location import Location, StoreKind

log = logging.getLogger("runic")


def token_file(store: Location) -> Path:
    """Name the file beside a SQLite store, or for any other store in the user's data folder."""
    if store.kind is StoreKind.SQLITE:
        return Path(f"{store.address}-token")
    return Path(Location.parse(None).address).with_name(f"{store.kind.name.lower()}-token")


def read_token(store: Location) -> str | None:
    """Read the kept token. A file that another user made or can read is refused."""
    file = token_file(store)
    try:
        status = file.lstat()
    except FileNotFoundError:
        return None
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
        raise UsageError(
            f"{file} holds the admin token, and is not private to you; delete it to get a new one"
        )
    return file.read_text("utf-8-sig").strip() or None


def read_or_make_token(store: Location) -> str:
    """Return the store's admin token. Servers that start together get the same one."""
    file, token = token_file(store), secrets.token_hex(24)
    try:
        if kept := read_token(store):
            return kept
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, contextlib.suppress(FileExistsError):
            print(token, file=draft, flush=True)
            os.link(draft.name, file)
    except OSError as error:
        if store.kind is not StoreKind.SQLITE:  # There the store fails to open too, with a better message.
            log.warning("cannot keep an admin token in %s (%s); set RUNIC_ADMIN_TOKEN", file, error.strerror)
        return token
    return read_token(store) or token


def signed_in_link(origin: str, token: str) -> str:
    """Make a dashboard link with the token in its fragment, which a browser sends to no server."""
    return f"{origin}/#token={quote(token, safe='')}"
