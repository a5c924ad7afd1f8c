"""What a run changes in its cassette."""

from collections.abc import Collection

from proxy.cassette.file import Changes, Contents
from proxy.cassette.records import EntryRecord, Place, ReplyRecord, RequestId, place_of
from proxy.run.recorder import Heard, Recorder


def _kept(heard: Heard, sources: Collection[bytes]) -> list[ReplyRecord]:
    """The turns at which the cache, as the run left it, would give something else."""
    responses = list(heard.responses)
    if not any(response.source in sources for response in responses):
        # With nothing in the cache, the last reply serves every later turn too.
        while len(responses) > 1 and responses[-1] == responses[-2]:
            responses.pop()
    return [heard.record(turn) for turn, response in enumerate(responses) if response.source not in sources]


def _sources(records: Collection[object]) -> set[bytes]:
    return {b""} | {record.entry.miss_id or b"" for record in records if isinstance(record, EntryRecord)}


def recorded(before: Contents, stored: list[EntryRecord], recorder: Recorder) -> Changes:
    """Entries as the run left them, and the turns of each request that old entries alone did not serve."""
    sources = _sources(stored)
    unchanged = sources & _sources(before.values())
    renewed = {
        slot: heard
        for slot, heard in recorder.heard.items()
        if any(t.source not in unchanged for t in heard.responses)
    }
    after: Contents = {
        place: record
        for place, record in before.items()
        if isinstance(record, ReplyRecord) and place[0] not in renewed
    }
    after |= {place_of(kept): kept for heard in renewed.values() for kept in _kept(heard, sources)}
    after |= {place_of(record): record for record in stored}

    def is_new(place: Place) -> bool:
        old, new = before.get(place), after[place]
        if isinstance(old, EntryRecord) and isinstance(new, EntryRecord):
            return old.entry.miss_id != new.entry.miss_id
        return not (
            isinstance(old, ReplyRecord) and isinstance(new, ReplyRecord) and old.response == new.response
        )

    return Changes({place: after[place] for place in after if is_new(place)}, before.keys() - after.keys())


def unused(before: Contents, recorder: Recorder, repeated_misses: Collection[bytes]) -> set[Place]:
    """`repeated_misses` are those that this run's hits refer to."""
    asked: set[RequestId] = recorder.heard.keys() | recorder.player.turns.keys()
    decisions = {slot[:-1] for slot in asked}

    def used(place: Place) -> bool:
        (slot, turn), record = place, before[place]
        if isinstance(record, EntryRecord):
            if record.entry.share is not None:
                return record.entry.key in recorder.vectors
            miss_id = record.entry.miss_id
            return miss_id in repeated_misses if miss_id else slot[:-1] in decisions
        heard = recorder.heard.get(slot)
        responses = [response._replace(source=None) for response in heard.responses] if heard else []
        return turn < recorder.player.turns[slot] or record.response in responses

    return {place for place in before if not used(place)}
