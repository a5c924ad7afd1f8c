import pytest

from proxy.dialects import DIALECTS
from storage.records import Usage
from tests.dialects.answers import (
    CHAT,
    GOOD,
    PLAIN,
    STREAM,
    USAGE,
    chunk,
    judge,
    message_events,
    plain,
    sse,
    text,
)

LAST_PASS = {"input_tokens": 1, "output_tokens": 2}


def usage_of(members, route=CHAT):
    return judge(route, PLAIN, b'{"usage": {%b}}' % members.encode()).usage


@pytest.mark.parametrize(("given", "tokens"), [("0", 0), ("12.0", 12), ("1000000000", 10**9)])
def test_good_counts(given, tokens):
    assert usage_of(f'"total_tokens": {given}') == Usage(tokens, tokens_known=True)


@pytest.mark.parametrize("bad", ["-1", "true", '"5"', "null", "[]", "1000000001", "1e999", "NaN", "9" * 5000])
def test_a_bad_number_is_unknown_and_spoils_no_other(bad):
    assert usage_of(f'"total_tokens": {bad}, "cost": 1') == Usage(0, 10**9, False, True)
    assert usage_of(f'"total_tokens": 1, "cost": {bad}') == Usage(1, 0, True, False)


def test_totals_are_whole_and_never_rebuilt():
    assert usage_of('"total_tokens": 1.5') == Usage()
    assert usage_of('"prompt_tokens": 1, "completion_tokens": 2') == Usage()
    assert usage_of('"search_units": 1, "cost": 0.002', "rerank") == Usage(0, 2_000_000, False, True)


@pytest.mark.parametrize(
    ("cost", "byok", "upstream", "nano_usd"),
    [
        ("0", "false", "0", 0),
        ("1.4e-07", "false", "1.4e-07", 140),
        ("0.0076509169000000005", "null", "1", 7_650_917),
        ("7.5e-9", "false", "0", 8),  # As doubles, 7.5e-9 * 1e9 is below 7.5.
        ("10000", "false", "0", 10**13),
        ("10000.000000001", "false", "0", None),
        ("0.001", "true", "0.02", 21_000_000),
        ("4e-10", "true", "4e-10", 1),
        ("0.001", "1", "0.02", 1_000_000),
        ("0.001", "true", "-1", None),
        ("6000", "true", "6000", None),
    ],
)
def test_cost(cost, byok, upstream, nano_usd):
    usage = usage_of(
        f'"cost": {cost}, "is_byok": {byok}, "cost_details": {{"upstream_inference_cost": {upstream}}}'
    )
    assert (usage.cost_nano_usd, usage.cost_known) == (nano_usd or 0, nano_usd is not None)


@pytest.mark.parametrize("details", ["null", "{}", '{"upstream_inference_cost": null}'])
def test_with_the_callers_own_provider_key_the_fee_alone_is_not_the_cost(details):
    usage = usage_of(f'"cost": 0.001, "is_byok": true, "cost_details": {details}')
    assert (usage.cost_nano_usd, usage.cost_known) == (1_000_000, False)


@pytest.mark.parametrize(
    ("more", "usage"),
    [
        ({"iterations": [{"input_tokens": 900, "output_tokens": 90}, LAST_PASS]}, Usage(993, 0, True)),
        ({"iterations": []}, Usage(3, 0, True)),
        ({"iterations": [{"type": "compaction"}, LAST_PASS]}, Usage(3)),
        ({"deferred_tools_details": {"calls": 2}}, Usage(3)),
    ],
)
def test_tokens_are_known_only_if_every_pass_is_counted(more, usage):
    reported = {"usage": LAST_PASS | more}
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}} | reported
    assert judge("messages", PLAIN, plain(reported)).usage == usage
    assert judge("messages", STREAM, sse(ending, {"type": "message_stop"})).usage == usage


def test_messages_adds_up_four_counts():
    counts = (
        '"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 4, "cache_creation_input_tokens"'
    )
    totals = [usage_of(f"{counts}: {last}", "messages") for last in (8, "null", -1, 10**9)]
    assert totals == [Usage(15, tokens_known=True), Usage(7, tokens_known=True), Usage(), Usage()]


def test_a_messages_stream_is_known_only_from_its_last_delta():
    events = message_events(text("Hi"))
    assert judge("messages", STREAM, sse(*events[:-2])).usage == Usage(6)
    assert judge("messages", STREAM, sse(*events[:-2], events[-1])).usage == Usage(6)
    assert judge("messages", STREAM, sse(*events[:-1])).usage == Usage(12, 250_000, True, True)


def test_a_running_count_is_not_the_final_one():
    running = chunk({"content": "Hi"}) | {"usage": {"total_tokens": 6}}
    assert judge(CHAT, STREAM, sse(running)).usage == Usage(6)
    final = {"choices": [], "usage": {"total_tokens": 9}}
    assert judge(CHAT, STREAM, sse(running, final, {"usage": None})).usage == Usage(9, tokens_known=True)


@pytest.mark.parametrize(("route", "kind", "body"), GOOD)
def test_zeroing_changes_the_usage_and_not_the_verdict(route, kind, body):
    zeroed = DIALECTS[route].zero_usage(body, kind)
    assert judge(route, kind, zeroed) == judge(route, kind, body)._replace(usage=Usage(0, 0, True, True))


def test_zeroing_leaves_every_other_byte():
    body = (
        rb'{"n": 1234567890123456789012345, "f": 1.10, "s": "\ud83d \\\"usage\":{\"a\":1}", "t": "usage",'
        rb'"content": [{"input": {"usage": {"a": 1}}}], "message": {"usage": {"a": 1}}, "usage" : '
        rb'{"total_tokens": %b, "is_byok": true, "tier": "t1", "d": [{"x_5m": %b}]}, "z": {"a": 1}}'
    )
    assert DIALECTS["messages"].zero_usage(body % (b"12", b"1.4E-07"), PLAIN) == body % (b"0", b"0")


def test_zeroing_follows_the_framing():
    body = (
        b'\xef\xbb\xbfdata:{"usage":\r\n: "usage": {1\r\nid: 4\r\ndata: {"total_tokens": %b}}\r\n\r\n'
        + sse(chunk({"content": plain({"usage": USAGE}).decode()}))
        + b'data: {"usage": {"cost": %b}}'
    )
    assert DIALECTS[CHAT].zero_usage(body % (b"12", b"0.5"), STREAM) == body % (b"0", b"0")
