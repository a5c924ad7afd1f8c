"""Loads a cassette from disk, and updates it while other runs may do the same."""

import os
from collections.abc import Callable, Iterable
from functools import reduce
from operator import or_
from pathlib import Path

from filelock import SoftFileLock, Timeout

from proxy.cassette import files
from proxy.cassette.calls import MatchOptions
from proxy.cassette.files import CassetteFile
from proxy.cassette.trees import Trees
from proxy.errors import UsageError
from proxy.util.files import replace_file

LOCK_WAIT_S = 60


class Cassette:
    """The files of a cassette, as they were when it was loaded. A path that does not exist has none."""

    def __init__(self, given: str | Path) -> None:
        self.path = path = Path(given)
        self.is_folder = path.is_dir() or str(given).endswith(("/", os.sep))
        self.trees = Trees()
        if path.exists() and not (path.is_dir() if self.is_folder else path.is_file()):
            raise UsageError(
                f"{path} is not a {'folder' if self.is_folder else 'file'}, so it is no cassette"
            )
        paths = sorted(path.glob("[!.]*.json")) if self.is_folder else [path]
        self._versions = {each: _version_of(each) for each in paths}
        self.files = {each: self._read(each) for each in paths}
        self._homes = {call.session: each for each, file in self.files.items() for call in file.calls}
        self.calls = [call for file in self.files.values() for call in file.calls]
        self.options = {options for file in self.files.values() for options in file.options}
        self.merged_options = reduce(or_, self.options, MatchOptions())

    def warnings(self) -> Iterable[str]:
        outcome = "The last is served, so what follows another will miss. Keep one, and record again."
        for path, file in self.files.items():
            yield from file.conflicts.warnings(f"{path}, {'calls' if self.is_folder else 'lines'}", outcome)

    def path_of(self, session: str) -> Path:
        return self._homes.get(session, self.path / files.file_name(session) if self.is_folder else self.path)

    def check_writable(self) -> None:
        folder = self.path if self.is_folder else self.path.resolve().parent
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise UsageError(f"cannot write to {folder}, so it cannot record; to replay, add --offline")

    def _read(self, path: Path) -> CassetteFile:
        read = files.read_session_file if self.is_folder else files.read_lines_file
        return read(path, self.trees) if path.exists() else CassetteFile()

    def update(self, paths: Iterable[Path], change: Callable[[Path, CassetteFile], CassetteFile]) -> None:
        """Give `change` each file as it is now, and write what it returns, unless that is the same."""
        real = self.path.resolve()
        lock = real / ".lock" if self.is_folder else real.with_name(f".{real.name}.lock")
        try:
            # This kind of lock removes its file, which would otherwise end up in the user's repository.
            with SoftFileLock(lock, timeout=LOCK_WAIT_S):
                for path in paths:
                    unchanged = path in self.files and self._versions[path] == _version_of(path)
                    before = self.files[path] if unchanged else self._read(path)
                    after = change(path, before)
                    if (after.calls, after.options) != (before.calls, before.options):
                        self._write(path, after)
        except Timeout:
            raise UsageError(
                f"{self.path} has been locked for {LOCK_WAIT_S} s; if no run is writing, delete {lock}"
            ) from None

    def _write(self, path: Path, file: CassetteFile) -> None:
        if self.is_folder and not file.calls:
            return path.unlink(missing_ok=True)
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
        with replace_file(path, mode) as partial, partial.open("wb") as out:
            if self.is_folder:
                return out.writelines(files.write_session_file(file))
            calls = sorted(file.calls, key=lambda call: call.session)
            return out.writelines(files.write_lines(file.options, map(files.dump_line, calls)))


def _version_of(path: Path) -> object:
    stat = path.stat() if path.exists() else None
    return stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)
