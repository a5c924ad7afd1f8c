"""Keeps writes in files while their store cannot take them, and recovers those files at the next start.

Each process has a file of its own, and holds a lock beside it for as long as it lives. The file is a series
of frames: a length, then some writes in MessagePack. A frame that a crash cut short was never acknowledged.
"""

import asyncio
import contextlib
import glob
import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from storage.interfaces import RecordRefusedError, Store, StoreError
from storage.records import Entry, Event, Filter, Outcome, Step

SUFFIX = ".spill"
WRITES_PER_FRAME = 500
EVENTS_PER_READ = 10_000
RETRY_S = 2.0

log = logging.getLogger("runic")


class Write(Struct, eq=False, gc=False):
    """What one request adds to the store, all or nothing."""

    event: Event | None
    entries: Sequence[Entry] = ()
    step: Step | None = None

    @property
    def size(self) -> int:
        """The bytes of text that it holds. A miss's step shares its entries."""
        entries = self.entries or (self.step.entries if self.step else ())
        return sum([entry.size for entry in entries]) if entries else 0

    def signatures_matching(self, where: Filter) -> set[str]:
        """Name the signatures under which it holds text that a delete by this filter would erase."""
        entries = (*self.entries, *(self.step.entries if self.step else ()))
        found = {entry.signature for entry in entries if where.matches_entry(entry)}
        if (step := self.step) and step.differences and where.positions is None:
            of_misses = where.miss_ids is None or any(ref.miss_id in where.miss_ids for ref in step.sources)
            if of_misses and where.matches(step.labels, step.signature, step.timestamp_ms):
                found.add(step.signature)
        return found

    def erase(self, where: Filter) -> list[Entry]:
        """Drop the text that the filter selects, and return the entries that this removes."""
        if self.step and self.signatures_matching(where):
            self.step = replace(self.step, entries=(), differences="", erased=True)
        erased = [entry for entry in self.entries if where.matches_entry(entry)]
        self.entries = [entry for entry in self.entries if not where.matches_entry(entry)]
        return erased


async def commit(store: Store, writes: Sequence[Write]) -> None:
    await store.append(
        [write.event for write in writes if write.event],
        [entry for write in writes for entry in write.entries],
        [write.step for write in writes if write.step],
    )


class SpillFile:
    """One process's file. Its methods block, and raise OSError."""

    def __init__(self, path: Path) -> None:
        from filelock import FileLock  # It is needed only after an outage.

        self._path = path
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)
        self._whole_bytes = 0

    @classmethod
    def new(cls, prefix: Path) -> "SpillFile":
        return cls(Path(f"{prefix}{secrets.token_hex(8)}{SUFFIX}"))

    def append(self, writes: Sequence[Write], cursor: int) -> None:
        """Add writes and flush them. The store's deletes after `cursor` have yet to be applied to them."""
        self._write(self._path, self._whole_bytes, writes, cursor)

    def rewrite(self, writes: Sequence[Write], cursor: int) -> None:
        """Keep only these writes. If that fails the file is removed, since it holds erased text."""
        fresh = self._path.with_suffix(".new")
        try:
            self._write(fresh, 0, writes, cursor)
            fresh.replace(self._path)
            self._flush_folder()
        except OSError:
            self.remove()
            raise

    def _write(self, path: Path, offset: int, writes: Sequence[Write], cursor: int) -> None:
        if not self._lock.is_locked:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.truncate(offset)  # The last attempt may have left half a frame.
            for start in range(0, len(writes), WRITES_PER_FRAME):
                frame = msgpack.encode((cursor, writes[start : start + WRITES_PER_FRAME]))
                file.writelines((len(frame).to_bytes(8), frame))
            file.flush()
            os.fsync(file)
        if not offset:
            self._flush_folder()
        self._whole_bytes = path.stat().st_size

    def _flush_folder(self) -> None:
        with contextlib.suppress(OSError):  # Windows cannot, and need not.
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def remove(self) -> None:
        self._whole_bytes = 0
        for suffix in (SUFFIX, ".new", ".lock"):
            with contextlib.suppress(OSError):
                self._path.with_suffix(suffix).unlink()
        self.release()

    def release(self) -> None:
        """Leave the file to whichever process next opens the store."""
        self._lock.release(force=True)

    def _frames(self) -> Iterator[tuple[int, list[Write]]]:
        with contextlib.suppress(FileNotFoundError, DecodeError), self._path.open("rb") as file:
            file_bytes = os.fstat(file.fileno()).st_size
            while 0 < (size := int.from_bytes(file.read(8))) <= file_bytes:
                yield msgpack.decode(file.read(size), type=tuple[int, list[Write]])

    async def recover(self, store: Store) -> None:
        """Commit what the store lacks of the file, and remove it. Do nothing while its process lives."""
        try:
            self._lock.acquire()
        except TimeoutError:
            return
        try:
            frames = list(self._frames())
            committed = await _find_committed(store, [write for _, writes in frames for write in writes])
            fresh = []
            for cursor, writes in frames:
                deletes = await _deletes_since(store, cursor)
                for write in writes:
                    for where in deletes:
                        write.erase(where)
                fresh += [write for write in writes if not (write.event and write.event.id in committed)]
            for start in range(0, len(fresh), WRITES_PER_FRAME):
                await _commit_dropping_refused(store, fresh[start : start + WRITES_PER_FRAME])
            self.remove()
        finally:
            self.release()


async def _find_committed(store: Store, writes: Sequence[Write]) -> set[bytes]:
    """Find the events that were committed after all, or by a start that was cut short."""
    # A settlement has the time of its miss, which may be long ago. The store itself skips a second one.
    events = [write.event for write in writes if write.event and write.event.outcome is not Outcome.SETTLED]
    times, wanted, committed, after = (
        [event.timestamp_ms for event in events],
        {e.id for e in events},
        set(),
        None,
    )
    while times and (
        page := await store.ledger.page(
            Filter(since_ms=min(times), until_ms=max(times) + 1), limit=EVENTS_PER_READ, after=after
        )
    ):
        committed |= wanted & {event.id for _, event in page}
        after = page[-1][0]
    return committed


async def _deletes_since(store: Store, cursor: int) -> list[Filter]:
    """List the filters that were deleted by. If the store has forgotten some, assume the widest."""
    removals = await store.removals(cursor)
    return [Filter()] if removals.keys is None else list(removals.deletes)


async def _commit_dropping_refused(store: Store, writes: Sequence[Write]) -> None:
    try:
        await commit(store, writes)
    except RecordRefusedError as error:
        if len(writes) > 1:
            for write in writes:
                await _commit_dropping_refused(store, [write])
        elif (write := writes[0]).entries or write.step:
            await _commit_dropping_refused(store, [Write(write.event)])
        else:
            log.error("the store refused an event, which is lost: %s: %r", error, write.event)


async def recover_files(store: Store, prefix: Path) -> bool:
    """Recover the files that ended processes left. Return False if the store still cannot be written."""
    try:
        for name in sorted(glob.glob(f"{glob.escape(str(prefix))}*{SUFFIX}"), key=os.path.getmtime):
            await SpillFile(Path(name)).recover(store)
    except (StoreError, OSError):
        return False
    return True


async def keep_recovering(store: Store, prefix: Path) -> None:
    """Try again and again, until the store takes the files."""
    log.warning("cannot take in %s*%s yet, and will keep trying", prefix, SUFFIX)
    await asyncio.sleep(RETRY_S)
    while not await recover_files(store, prefix):
        await asyncio.sleep(RETRY_S)
