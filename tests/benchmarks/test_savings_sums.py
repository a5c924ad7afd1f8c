"""The benchmark's own arithmetic, cap and choice of server, with no proxy."""

from decimal import Decimal
from fractions import Fraction

import pytest

from benchmarks.openrouter_savings.answers import Answer, read_answer
from benchmarks.openrouter_savings.cap import Cap
from benchmarks.openrouter_savings.client import Exchange
from benchmarks.openrouter_savings.errors import CapReachedError, RunError
from benchmarks.openrouter_savings.run import Plan, request_fields
from benchmarks.openrouter_savings.tally import find_problems, tally
from benchmarks.openrouter_savings.target import Target, choose_target


@pytest.mark.parametrize(
    ("usage", "tokens", "nano_usd"),
    [
        ('{"total_tokens": 7, "cost": 1.4e-07}', 7, 140),
        ('{"total_tokens": 7, "cost": 0.0076509169000000005}', 7, 7_650_917),
        ('{"cost": 2.5e-9}', None, 2),
        ('{"cost": 3.5e-9}', None, 4),
        ('{"total_tokens": 0, "cost": 0}', 0, 0),
        ('{"cost": 1e-6, "cost_details": {"upstream_inference_cost": 1e-6}}', None, 1000),
        ('{"cost": 4e-10, "is_byok": true, "cost_details": {"upstream_inference_cost": 4e-10}}', None, 1),
        ('{"total_tokens": true, "cost": "1"}', None, None),
        ('{"total_tokens": 1.5, "cost": -1}', None, None),
        ("null", None, None),
    ],
)
def test_usage_is_read_exactly_in_both_forms(usage, tokens, nano_usd):
    body = f'{{"choices": [], "usage": {usage}}}'
    plain = read_answer(f"\n   \n{body}".encode(), streamed=False)
    stream = read_answer(f": wait\r\n\r\ndata: {body}\r\n\r\ndata: [DONE]\r\n\r\n".encode(), streamed=True)
    assert plain == stream == Answer("", tokens, nano_usd, None)


def exchange(source, *, intent="burst", body=b"answer", status=200):
    return Exchange(intent, b"request", status, source, body, Answer("text", 10, 7, None), 0.1)


def summary_of_a_miss_and_a_hit(intent="burst"):
    totals = {"hits": 1, "misses": 1, "totalSpent": 10, "totalSaved": 10, "tokensWithoutRunic": 20}
    totals |= {"costSpentUsd": Decimal("7e-9"), "costSavedUsd": Decimal("7e-9")}
    return {**totals, "groups": [{"key": intent, **totals}]}


def test_joining_a_call_is_a_saving_only_if_its_answer_was_stored():
    bad = [exchange("miss", body=b"empty"), exchange("joined", body=b"empty"), exchange("miss", status=429)]
    sums = tally([*bad, exchange("miss"), exchange("joined"), exchange("hit")])
    assert (sums.misses, sums.hits, sums.failed, sums.tokens_spent, sums.saved_nano_usd) == (2, 2, 2, 20, 14)


@pytest.mark.parametrize("field", ["totalSpent", "totalSaved", "costSpentUsd", "costSavedUsd", "hits"])
def test_the_smallest_difference_is_a_problem(field):
    exchanges, summary = [exchange("miss"), exchange("hit")], summary_of_a_miss_and_a_hit()
    assert find_problems(exchanges, summary) == []
    summary[field] += Decimal("1e-9") if field.endswith("Usd") else 1
    (problem,) = find_problems(exchanges, summary)
    assert problem.startswith(f"total: {field}")


def test_a_hit_in_the_control_is_a_problem_even_if_the_ledger_agrees():
    exchanges = [exchange("miss", intent="control"), exchange("hit", intent="control")]
    (problem,) = find_problems(exchanges, summary_of_a_miss_and_a_hit("control"))
    assert "must save 0" in problem


def test_a_hit_must_repeat_a_paid_answer():
    (problem,) = find_problems([exchange("miss"), exchange("hit", body=b"?")], summary_of_a_miss_and_a_hit())
    assert "byte for byte" in problem


def test_a_burst_is_reserved_whole_or_not_at_all():
    cap = Cap(1000, Fraction(1))
    with pytest.raises(CapReachedError):
        cap.reserve(100, calls=11)
    assert cap.reserve(100, calls=10) == 100
    with pytest.raises(CapReachedError):
        cap.reserve(1, calls=1)


def test_a_dearer_price_than_expected_raises_later_reservations():
    cap = Cap(10_000, Fraction(1))
    cap.settle(cap.reserve(100, calls=1), cost_nano_usd=500, tokens=50)
    assert cap.reserve(100, calls=1) == 1000


def choose(simulate=False, upstream=None, key_env=None):
    env = {"OPENROUTER_API_KEY": " sk-or-1\n", "OTHER": "other", "BROKEN": "a\nb"}
    return choose_target(simulate=simulate, upstream=upstream, key_env=key_env, env=env)


def test_each_key_goes_only_where_it_was_meant_to():
    url = "http://127.0.0.1:1/v1"
    assert choose() == Target("openrouter", "https://openrouter.ai/api/v1", "sk-or-1")
    assert choose(simulate=True).key is None
    assert choose(upstream=url).key is None
    assert choose(upstream=url, key_env="OTHER").key == "other"


@pytest.mark.parametrize(
    "flags",
    [
        {"upstream": ""},  # An unset shell variable must not turn into a paid run.
        {"key_env": "OTHER"},
        {"simulate": True, "upstream": "http://127.0.0.1:1"},
        {"upstream": "http://127.0.0.1:1", "key_env": "UNSET"},
        {"upstream": "http://127.0.0.1:1", "key_env": "BROKEN"},
    ],
)
def test_an_unclear_choice_is_refused(flags):
    with pytest.raises(RunError):
        choose(**flags)


def test_only_openrouter_is_told_the_highest_price():
    def fields(target):
        return request_fields(Plan(target, "m", Decimal(1), Decimal("0.5")))

    assert fields(choose())["provider"] == {"max_price": {"prompt": 0.5, "completion": 0.5}}
    assert fields(choose(upstream="http://127.0.0.1:1")) == {"model": "m"}


def test_a_reused_input_must_get_the_vector_that_was_paid_for():
    def embedded(source, vector):
        answer = Answer("", 10, 7, None, ([vector],))
        return Exchange("reindex-input", b"request", 200, source, b"", answer, 0.1, ("text",))

    summary = summary_of_a_miss_and_a_hit("reindex-input")
    problems = find_problems([embedded("miss", 0.5), embedded("hit", 0.25)], summary)
    assert ["did not get the vector" in problem for problem in problems] == [True]
