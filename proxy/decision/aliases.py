"""Computes aliases: the keys that find a kept answer for requests which equal its own only under rules.

An entry is keyed by its literal request, so no change of rules can lose it. Its alias under any rules can be
worked out from its params. Formats 1 and 2 keyed an entry by its request under the rules, which they listed
in its context; such an entry is found through aliases alone.
"""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import orjson
from msgspec import Struct
from msgspec.structs import asdict

from proxy.decision.matching import HiddenValues
from proxy.decision.params import ROUTING_FIELDS, fields_given, shape_request
from proxy.decision.rules.pointers import pointer_to
from proxy.decision.rules.reading import RULE_LISTS
from proxy.decision.rules.shaping import ContextFields, ShapedRequest
from proxy.decision.signature import canonical, quote, sign
from proxy.dialects import DIALECTS
from proxy.dialects.jsontext import Json, load_exact
from proxy.util.rules import FOLDER, Rules
from storage.records import Alias, Entry, Labels, entry_key

_PREVIOUS = re.compile(rb'"previous_response_id":"([^"]+)"')


def alias_key(labels: Labels, signature: str, context: str, applied: str) -> bytes:
    """Key a request under rules. It holds no sample, so that `rank_aliases` can number the answers."""
    return hashlib.sha256(orjson.dumps((labels.scope, signature, labels.session, context, applied))).digest()


def applied_text(applied: ContextFields) -> str:
    return canonical(
        {name: list(value) if type(value) is tuple else value for name, value in applied}
    ).decode()


class RuleRecord(Struct, frozen=True):
    """What an entry keeps about rules, as JSON in `Entry.rules`. Part of the stored format."""

    applied: str = ""
    """The rules that touched its request, as canonical JSON."""
    folders: Sequence[str] = ()
    """The folder that Runic ran in, if the request names it, in case `${cwd}` becomes a rule."""
    repeat: int = 0
    """How many requests of its run were equal to it under the rules, and came before it."""
    hidden: str = ""
    """The hidden values, if there are no params to find them in."""
    continues: str = ""
    """The id of the response that its request continues, if its params do not say."""

    def dump(self) -> str | None:
        fields = {name: value for name, value in asdict(self).items() if value}
        return json.dumps(fields, separators=(",", ":")) if fields else None


def folders_in(params: bytes, folders: Iterable[str]) -> list[str]:
    """Pick the folders that the params name."""
    return [folder for folder in folders if len(folder) > 1 and quote(folder)[1:-1] in params]


class _EntryRules(NamedTuple):
    """What an entry of any format says about its rules, in the terms of the present format."""

    record: RuleRecord
    rules: Rules
    context: str
    """Less any rules."""
    keyed_by_rules: bool

    @property
    def lost(self) -> tuple[str, ...]:
        """The pointers to the fields that its params lack. Formats 1 and 2 did not keep ignored fields."""
        return self.rules.ignore if self.keyed_by_rules else ()


def _entry_rules(entry: Entry) -> _EntryRules:
    return _parse_rules(entry.context, entry.rules, entry.names)


@lru_cache(maxsize=64)
def _parse_rules(context: str, rules: str | None, names: tuple[str, ...]) -> _EntryRules:
    fields = load_exact(context.encode()) if context.startswith("{") else {}
    if keyed_by_rules := not fields.keys().isdisjoint(RULE_LISTS):
        applied = {name: fields.pop(name) for name in (*RULE_LISTS, *ROUTING_FIELDS) if name in fields}
        folders = names if FOLDER in applied.get("rename", ()) else ()
        record = RuleRecord(canonical(applied).decode(), folders, 0, HiddenValues(names=names).dump())
        context = canonical(fields).decode()
    else:
        record = RuleRecord(**json.loads(rules or "{}"))
        applied = json.loads(record.applied or "{}")
    lists = {name: tuple(applied.get(name, ())) for name in RULE_LISTS}
    return _EntryRules(record, Rules(**lists), context, keyed_by_rules)


def rules_of(entry: Entry) -> Rules:
    """Return the rules that touched an entry's request when it was stored."""
    return _entry_rules(entry).rules


def folders_of(entry: Entry) -> Sequence[str]:
    """Return the folder that an entry's request came from, in each spelling that the request holds."""
    return _entry_rules(entry).record.folders


def continued_id(entry: Entry) -> str:
    """Return the `previous_response_id` of an entry's request, or "" if it has none."""
    found = _PREVIOUS.search(entry.params_text or b"")
    return found[1].decode(errors="replace") if found else _entry_rules(entry).record.continues


def shape_entry(entry: Entry, params: Json, rules: Rules) -> ShapedRequest:
    """Apply rules to an entry's params, as if its request had been sent under them."""
    read, dialect = _entry_rules(entry), DIALECTS.get(entry.labels.route)
    if read.keyed_by_rules:
        params = params | dict(fields_given(json.loads(read.record.applied), ROUTING_FIELDS))
    return shape_request(
        params, rules, read.record.folders, dialect.limit_fields if dialect else (), read.lost
    )


def new_alias(key: bytes, entry: Entry, hidden: str, repeat: int) -> Alias:
    """Make an alias. After the hidden values, its text holds the entry's run and repeat."""
    text = f"{hidden[:-1]},{json.dumps(entry.labels.run_id)},{max(repeat, entry.sample)}]"
    return Alias(key, entry.key, entry.sample, text, entry.position)


def original_alias(entry: Entry) -> Alias | None:
    """Return the alias under the rules that an entry was stored under, without reading its params."""
    record, _, context, _ = _entry_rules(entry)
    if not record.applied:
        return None
    key = alias_key(entry.labels, entry.signature, context, record.applied)
    return new_alias(key, entry, record.hidden or HiddenValues().dump(), record.repeat)


def alias_of(entry: Entry, rules: Rules) -> Alias | None:
    """Work out an entry's alias under these rules, or return None if they do not touch its request.

    If they do not touch an entry of format 1 or 2 that other rules did, its alias is its literal key.
    """
    read, labels = _entry_rules(entry), entry.labels
    if entry.params_text is None:
        return original_alias(entry) if read.record.hidden else None
    takes_rules = labels.route in DIALECTS and '"explicit":true' not in read.context
    if not takes_rules or set(read.lost) - {*rules.ignore, *rules.preset_ignore}:
        return None
    shaped = shape_entry(entry, load_exact(entry.params_text), rules)
    if shaped.excess or not (shaped.applied or read.keyed_by_rules):
        return None
    signature = sign(labels.intent, shaped.signed)
    if shaped.applied:
        key = alias_key(labels, signature, read.context, applied_text(shaped.applied))
    else:
        key = entry_key(labels.scope, signature, labels.session, entry.sample, read.context)
    return new_alias(key, entry, shaped.hidden.dump(), read.record.repeat)


def rank_aliases(
    aliases: Sequence[Alias], hidden: HiddenValues, sample: int, repeat: int | None
) -> list[Alias]:
    """Pick the aliases that may serve a request: the same hidden text, then the newest.

    In a run that numbers its repeats, the k-th of equal requests gets what the k-th got in an earlier run,
    also if that run had other rules and so did not count them as equal.
    """
    by_age = sorted(aliases, key=lambda alias: alias.position or math.inf)  # One that is queued has none.
    distinct = {(alias.entry_key, alias.hidden): alias for alias in by_age}.values()
    if repeat is None:
        fitting = [alias for alias in distinct if alias.sample == sample]
    else:
        fitting, next_in_run = [], defaultdict[str | None, int](int)
        for alias in distinct:
            *_, run, number = json.loads(alias.hidden)
            if run is not None:
                number = max(number, next_in_run[run])
                next_in_run[run] += 1
            if number == repeat:
                fitting.append(alias)
    own = hidden.dump()[:-1] if len(fitting) > 1 else ""
    fitting.reverse()
    return sorted(fitting, key=lambda alias: not alias.hidden.startswith(own))


class HiddenPart(NamedTuple):
    """A masked or renamed part of the string at a pointer. Offsets count code points."""

    pointer: str
    start: int
    end: int
    kind: Literal["mask", "rename"]
    rule: str


def hidden_parts(entry: Entry) -> list[HiddenPart]:
    """List what the rules hid of an entry's request. Where several rules cover a part, one is named."""
    if not ((rules := rules_of(entry)) and entry.params_text):
        return []
    return [
        HiddenPart(pointer_to(steps), span.start, span.end, "rename" if span.name else "mask", span.rules[0])
        for steps, spans in shape_entry(entry, load_exact(entry.params_text), rules).spans()
        for span in spans
        if span.start < span.end
    ]
