"""Seeded: damaged answers raise nothing, read the same wherever they are cut, and never leak their end."""

import json
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.dialects import DIALECTS
from storage.records import Outcome
from tests.dialects.answers import GOOD, PLAIN, STREAM, payloads, plain, read, sse

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
cuts = st.lists(st.integers(0, 2000), max_size=12)
SPLINTERS = [b"\r", b"\n", b"\n\n", b"data:", b"[DONE]", b"}", b"{", b'"', b"\\", b":", b"\xff", b"\\ud83d"]
ODD_VALUES = [None, True, -1, 1.5, 10**30, "", "x", "\ud83d", [], [None], [[]], [{}], {}, {"type": []}]


def cut(body, places):
    places = sorted(place % (len(body) + 1) for place in places)
    return [body[start:end] for start, end in pairwise([0, *places, len(body)])]


def check(route, kind, body, places):
    dialect = DIALECTS[route]
    verdict = read(route, kind, [body], wants_json=True)
    assert read(route, kind, cut(body, places), wants_json=True) == verdict
    zeroed = dialect.zero_usage(body, kind)
    converted = dialect.convert(body, kind, to_stream=kind == PLAIN)
    if verdict.outcome is Outcome.STORED:
        assert read(route, kind, [zeroed]).usage[:2] == (0, 0)
        if converted is not None:
            assert read(route, STREAM if kind == PLAIN else PLAIN, [converted]).outcome is Outcome.STORED


@seeded
@given(
    st.sampled_from(GOOD),
    st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 9), st.sampled_from(SPLINTERS)), max_size=3),
    cuts,
)
def test_damaged_bytes(form, edits, places):
    route, kind, body = form
    for place, length, splinter in edits:
        place %= len(body)
        body = body[:place] + splinter + body[place + length :]
    check(route, kind, body, places)


def variants(value):
    """The value with each one of its parts in turn replaced by each odd value."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: variant} for variant in variants(item))
    elif isinstance(value, list):
        for n, item in enumerate(value):
            yield from ([*value[:n], variant, *value[n + 1 :]] for variant in variants(item))


def test_any_field_may_hold_any_type():
    for route, kind, body in GOOD:
        if kind == PLAIN:
            for variant in variants(json.loads(body)):
                check(route, kind, plain(variant), [])
            continue
        events = payloads(body)
        for n, event in enumerate(events):
            before, after = sse(*events[:n]), sse(*events[n + 1 :], "[DONE]")
            for variant in variants(event):
                check(route, kind, before + sse(json.dumps(variant)) + after, [])


@seeded
@given(
    st.sampled_from(
        [
            ("chat/completions", b"data: [DONE]"),
            ("completions", b"data:  [DONE] "),
            ("messages", b'event: message_stop\ndata: {"type":"message_stop"}'),
            ("messages", b'data:{"type": "message_stop"}'),
            ("responses", b'data: {"type":"response.completed","response":{"usage":{}}}'),
            ("responses", b'event:response.incomplete\ndata: {"response":\ndata: {}}'),
        ]
    ),
    st.lists(st.sampled_from([b": wait\n", b'data: {"a":{}}\n\n', b"event: ping\ndata: {}\n\n"]), max_size=4),
    st.sampled_from([b"", b"\n", b"\n\n", b"\n\n: more\n\ndata: {}\n\ndata: [DONE]\n\n"]),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    cuts,
)
def test_all_before_the_terminal_event_is_released_and_nothing_more(
    terminal, earlier, after, newline, places
):
    route, ending = terminal
    before = b"".join(earlier).replace(b"\n", newline)
    reader = DIALECTS[route].reader(STREAM)
    released = [
        reader.feed(piece) for piece in cut(before + (ending + after).replace(b"\n", newline), places)
    ]
    assert max(released) == released[-1] == len(before)
