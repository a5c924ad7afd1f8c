"""Defines a cassette's recorded calls, and the options that they were matched under."""

import hashlib
import json
import shlex
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from proxy.cassette.secrets import Secrets
from proxy.cassette.trees import Tree, Trees, text_of
from proxy.decision.credentials import public_context
from proxy.decision.decision import PLAIN, portable
from proxy.decision.scope import named_scope, public_query
from proxy.decision.signature import canonical, sign
from proxy.dialects import vectors
from proxy.relay.inputs import VECTOR
from proxy.relay.request import RelayedRequest
from proxy.util.rules import FOLDER, Rules
from storage.records import Entry, Event, Labels

SCOPE_NAME = "cassette"
SCOPE = named_scope(SCOPE_NAME)
ANY = ""
"""The session or upstream of a call that was recorded before cassettes kept it."""
RELAYED = "relayed"
"""The route and intent of a call on a route that is not cached."""
REPEATS = ("same", "auto", "fresh")
LISTED = 10


@dataclass(frozen=True)
class MatchOptions:
    """The flags of one recording. Presets are spelled out, since a later release may change them."""

    rules: Rules = Rules()  # noqa: RUF009
    repeats: str = "same"
    per_input: bool = False
    media: bool = False
    routes: frozenset[tuple[str, str]] = frozenset()
    """The upstream that each SDK was pointed at."""
    header_presets: frozenset[tuple[str, Rules]] = frozenset()
    """What each value of X-Runic-Preset stood for, in a version 2 file."""

    def __or__(self, other: "MatchOptions") -> "MatchOptions":
        return MatchOptions(
            self.rules + other.rules,
            max(self.repeats, other.repeats, key=REPEATS.index),
            self.per_input or other.per_input,
            self.media or other.media,
            self.routes | other.routes,
            self.header_presets | other.header_presets,
        )

    def flags(self) -> list[str]:
        """Spell out the options that decide which stored entries a request finds."""
        rules = self.rules
        switches = {
            "--preset cwd": FOLDER in rules.rename,
            "--embeddings per-input": self.per_input,
            "--media": self.media,
        }
        return [
            *(f"--ignore {shlex.quote(pointer)}" for pointer in rules.ignore),
            *(f"a preset that ignores {pointer}" for pointer in rules.preset_ignore),
            *(f"--mask {shlex.quote(pattern)}" for pattern in rules.mask),
            *(f"--rename {shlex.quote(pattern)}" for pattern in rules.rename if pattern != FOLDER),
            *(flag for flag, given in switches.items() if given),
        ]


def abbreviate_flags(flags: list[str]) -> str:
    """List the first few flags, since a preset comes to dozens."""
    return ", ".join(flags[:4]) + (f", and {len(flags) - 4} more in its header" if flags[4:] else "")


@dataclass(eq=False, slots=True)
class RecordedCall:
    """One request, and the reply that it got."""

    entry: Entry
    miss: Event | None = None
    """The event that paid for it, with its settled numbers."""
    good: bool = True
    """Whether the cache would keep it. Any other reply is served only offline."""
    status: int = 200
    broken: bool = False
    sample_named: bool = False
    """Whether the caller chose its sample, and not the run."""
    asked_by: str | None = None
    """The id of the request that got it. It is kept only where the order of the calls would not tell."""
    tree: Tree | None = None
    """The params, in place of `entry.params_text`, while a cassette holds the call."""
    turn: int | None = None
    """Which repeat of its request got this reply, in a file of version 1 or 2."""

    @property
    def slot(self) -> Hashable:
        """Identify what it answers. A cassette has at most one good answer for each slot."""
        return self.entry.key, self.entry.labels.upstream, self.entry.form

    @property
    def answer(self) -> Hashable:
        """Identify its reply. A vector is the same whichever batch it came in."""
        entry = self.entry
        body = vectors.build_reply({}, [entry.body]) if entry.form == VECTOR else entry.body
        return self.good, self.status, self.broken, entry.content_type, body

    @property
    def identity(self) -> Hashable:
        return self.slot, self.answer

    @property
    def session(self) -> str:
        return self.entry.labels.session

    def with_params(self) -> Entry:
        return self.entry if self.tree is None else replace(self.entry, params_text=text_of(self.tree))

    def with_tree(self, trees: Trees) -> "RecordedCall":
        """Move the params into a tree, where they share their history with other calls."""
        if (params := self.entry.params_text) is None:
            return self
        return replace(self, entry=replace(self.entry, params_text=None), tree=trees.of(json.loads(params)))

    def without_secrets(self, secrets: Secrets) -> "RecordedCall":
        entry, found = clean_request(self.with_params(), secrets)
        entry = replace(entry, body=secrets.clean_answer(entry.body, entry.content_type, found))
        miss = self.miss
        if miss and entry.signature != self.entry.signature:  # The old one would confirm a guessed password.
            miss = replace(miss, signature=entry.signature)
        return replace(self, entry=entry, miss=miss, tree=None)


def request_id(entry: Entry) -> str:
    """Identify a request by its text and its form, whatever its sample."""
    return hashlib.sha256(replace(entry, sample=0).key + entry.form.encode()).hexdigest()[:16]


def clean_request(entry: Entry, secrets: Secrets, *, dummies: bool = False) -> tuple[Entry, list[str]]:
    """Take the secrets out of an entry's request, and sign it anew. Also returns those of its params."""
    clean, labels = secrets.clean_text, entry.labels
    context, _ = secrets.clean_params(canonical(public_context(entry.context)))
    params, found = (
        secrets.clean_params(entry.params_text, dummies=dummies) if entry.params_text else (None, [])
    )
    cleaned = replace(
        entry,
        labels=labels._replace(intent=clean(labels.intent), session=clean(labels.session)),
        context=context.decode(),
        params_text=params,
        names=tuple(map(clean, entry.names)),
        rules=entry.rules and secrets.clean_params(entry.rules.encode())[0].decode(),
    )
    if params and (found or cleaned.labels != labels) and not entry.keyed_by_rules:
        cleaned = replace(cleaned, signature=sign(cleaned.labels.intent, params), literal_signature=None)
    return cleaned, found


def make_portable(entry: Entry) -> Entry:
    """Drop all that ties an entry to one key, store or upstream URL."""
    labels = entry.labels._replace(scope=SCOPE, caller=None, run=None, run_id=None)
    return replace(entry, labels=labels, context=canonical(portable(json.loads(entry.context))).decode())


def relayed_entry(request: RelayedRequest, session: str, upstream: str) -> Entry:
    """Make the entry, as yet without an answer, that stands for a request on a route that is not cached."""
    params = canonical(json.loads(request.outline()) | {"query": public_query(request.query)})
    labels = Labels(SCOPE, RELAYED, None, session, RELAYED, upstream=upstream)
    return Entry(labels, sign(RELAYED, params), 0, "{}", PLAIN, "", b"", 0, params_text=params)


class ConflictDetector:
    """Finds different good answers to one request, as a merge that kept both sides leaves them."""

    def __init__(self) -> None:
        self._seen: dict[int, list[tuple[int, int]]] = {}
        self._names: dict[int, str] = {}

    def note(self, number: int, call: RecordedCall) -> None:
        if call.good:  # Only hashes are kept, so that a file of any size can pass through.
            seen = self._seen.setdefault(hash(call.slot), [])
            seen.append((number, hash(call.answer)))
            if seen[0][1] != seen[-1][1]:
                self._names[hash(call.slot)] = f"{call.entry.labels.intent} {call.entry.signature[:12]}"

    def warnings(self, where: str, outcome: str) -> Iterator[str]:
        for slot, name in list(self._names.items())[:LISTED]:
            *earlier, last = (str(number) for number, _ in self._seen[slot])
            numbers = f"{', '.join(earlier)} and {last}"
            yield f"warning: {where} {numbers}: different answers to one request ({name}). {outcome}"
        if len(self._names) > LISTED:
            yield f"warning: {len(self._names) - LISTED:,} more requests have different answers."
