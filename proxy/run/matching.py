"""Which terms a run's requests are matched under."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from proxy import presets
from proxy.cassette.records import EntryRecord, Record, asked_in
from proxy.cassette.terms import NO_TERMS, Terms
from proxy.decision.controls import read_controls
from proxy.decision.decision import decide
from proxy.decision.params import Recipe
from proxy.decision.scope import Caller
from proxy.relay.inputs import split
from proxy.relay.request import Request
from proxy.run.samples import Samples
from proxy.settings import Settings
from storage.records import Entry


def terms_for(given: Terms, recorded: Collection[Terms], *, offline: bool) -> list[Terms]:
    """A recording adds its flags to the cassette's terms. A replay tries each, from the latest back.

    Since recordings only add, the latest are the longest. The flags alone are for lines older than any terms.
    """
    if not offline:
        return [sum(recorded, given)]
    if all(terms == NO_TERMS for terms in recorded):
        return [given]
    latest_first = sorted(
        recorded,
        key=lambda terms: (-len(terms.flags()), terms.flags(), sorted(map(str, terms.header_presets))),
    )
    return latest_first if given in (NO_TERMS, *recorded) else [*latest_first, given]


class Matcher:
    """In a replay, reads each request under those of the cassette's terms that have a line for it."""

    def __init__(
        self, settings: Settings, every: Sequence[Terms], records: Iterable[Record], samples: Samples
    ) -> None:
        self._settings = settings
        self._every = every
        self._samples = samples
        self._stored: set[bytes] = set()
        self._replied: set[bytes] = set()
        for record in records:
            if isinstance(asked := asked_in(record), Entry):
                (self._stored if isinstance(record, EntryRecord) else self._replied).add(asked.key)

    def match(self, request: Request) -> Terms:
        """Changes the request to its reading under the terms."""
        terms, read = self._reading_of(request)
        request.controls, request.decision = read.controls, read.decision
        request.parsed_params = read.parsed_params
        return terms

    def _reading_of(self, request: Request) -> tuple[Terms, Request]:
        """Without a line it is the first that was tried. Media goes first to the terms that let it in."""
        tried = []
        for terms in sorted(self._every, key=lambda terms: request.target.dialect.media and not terms.media):
            read = self._read(request, terms)
            if self._has_line(terms, read):
                return terms, read
            tried.append((terms, read))
        return tried[0]

    def _read(self, request: Request, terms: Terms) -> Request:
        recorded, labels = dict(terms.header_presets), request.decision.labels
        controls = read_controls(
            request.http.raw_headers,
            recipe=Recipe(None, terms.rules, self._settings.folders),
            presets=lambda value: recorded[value] if value in recorded else presets.load(value),
            zero_usage=self._settings.zero_hit_usage,
            per_input=terms.per_input,
        )
        decision, params = decide(request.body, request.target, controls, Caller(labels.scope, labels.caller))
        return replace(request, controls=controls, decision=decision, parsed_params=params)

    def _has_line(self, terms: Terms, read: Request) -> bool:
        if terms.fresh_repeats:
            read = replace(read, decision=self._samples.next_of(read.decision))
        if read.decision.key in self._replied:
            return True
        if read.controls.per_input and (inputs := split(read)):
            return all(each.decision.key in self._stored for each in inputs[1])
        return read.decision.key in self._stored
