"""A run's cassette, from loading it to writing what changed."""

from collections.abc import AsyncIterator, Collection, Iterator
from pathlib import Path

from proxy.cassette import file, transfer
from proxy.cassette.records import EntryRecord, ReplyRecord
from proxy.cassette.redaction import redacted, without_secrets
from proxy.cassette.terms import Terms, in_brief
from proxy.run import changes, report
from proxy.run.recorder import Recorder
from proxy.util.units import counted
from storage.interfaces import Cache, Store
from storage.memory import MemoryStore
from storage.records import Entry


class Recording:
    """The cassette as the run found it. What its methods yield is for the user to read."""

    def __init__(self, path: Path, *, offline: bool) -> None:
        self._path = path
        self._offline = offline
        self._found = found = file.load(path)
        self.terms = found.terms
        self.records = found.contents.values()

    async def cue(self, store: Store) -> Cache | None:
        """Fills the store. In a replay, gives every recorded request, stored or not, to compare with."""
        stored = [record for record in self.records if isinstance(record, EntryRecord)]
        await transfer.put(store, stored)
        if not self._offline:
            return None
        replied = (record.asked for record in self.records if isinstance(record, ReplyRecord))
        everything = MemoryStore()
        await transfer.put(
            everything, stored + [EntryRecord(each, None) for each in replied if isinstance(each, Entry)]
        )
        return everything.cache

    def additions(self, given: Terms) -> Iterator[str]:
        """A recording whose flags differ from the cassette's runs under both."""
        kept = set(sum(self.terms, given).flags()) - set(given.flags())
        if kept and given.flags() and not self._offline:
            yield f"{self._path} also keeps what it was recorded with: {in_brief(sorted(kept))}"

    def warnings(self) -> Iterator[str]:
        return self._found.rivals.warnings(
            str(self._path),
            "The last is served, so what follows another will miss. Delete all but one, and record again.",
        )

    async def save(
        self,
        store: Store,
        recorder: Recorder,
        secrets: Collection[bytes],
        pruning_to: Collection[bytes] | None,
    ) -> AsyncIterator[str]:
        """`pruning_to` are the misses that the run's hits repeated, if what it did not use is to go."""
        found, made = self._found, file.Changes()
        if not self._offline:
            stored = [record async for record in transfer.stored_in(store, file.SCOPE)]
            made = changes.recorded(found.contents, stored, recorder)
            if masked := _redact(made, secrets, recorder):
                yield f"a credential was taken out of {counted(masked, 'line')} of the cassette."
        made.terms = {without_secrets(terms, secrets) for terms in recorder.terms_used()}
        if pruning_to is not None:
            made.removed |= changes.unused(found.contents, recorder, pruning_to) - made.written.keys()
            made.pruned = True
        if recorder.left_out:
            for line in ("left out of the cassette:", *report.listed(recorder.left_out)):
                yield line
        removed = len(made.removed) + (len(found.hidden) if made.pruned else 0)
        if made.written or removed:
            file.update(self._path, made)
            yield f"{self._path}: {counted(len(made.written), 'line')} written, {removed:,} removed."
        if made.pruned:
            yield f"--prune dropped {counted(removed, 'line')}."


def _redact(made: file.Changes, secrets: Collection[bytes], recorder: Recorder) -> int:
    """Takes the secrets out of what is to be written, and says from how many lines."""
    new, made.written = made.written, {}
    for place, record in new.items():
        if safe := redacted(record, secrets):
            made.written[place] = safe
        else:
            recorder.left_out["a request with a credential in its URL or headers"] += 1
    return sum(record != new[place] for place, record in made.written.items())
