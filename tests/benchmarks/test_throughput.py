"""The benchmark's checks. Nothing here asserts on speed."""

import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks.throughput import checked, report
from benchmarks.throughput.bench import QUICK, set_up
from benchmarks.throughput.chart import chart
from benchmarks.throughput.cli import take
from benchmarks.throughput.errors import BenchError
from benchmarks.throughput.rows import Target, Verdict, ratio_row
from benchmarks.throughput.servers import BARE, RUNIC, bare_relay, runic
from benchmarks.throughput.traffic import Shape
from benchmarks.throughput.wrk import Load


@pytest.fixture
async def bench():
    if not shutil.which("wrk"):
        pytest.skip("wrk is not installed")
    plan = replace(QUICK, hot_entries=10, litellm="no-such-litellm", tensorzero=Path("no-such-python"))
    async with set_up(plan, cores=None) as bench:
        yield bench


async def test_hits_are_measured_and_an_absent_peer_is_named(bench):
    against_bare, against_litellm, against_tensorzero = rows = await take(bench, "hits")

    assert against_bare.verdict in (Verdict.MET, Verdict.MISSED)
    assert against_litellm.verdict is against_tensorzero.verdict is Verdict.SKIPPED
    assert "| LiteLLM was not found |" in report.markdown(rows, bench)
    assert {RUNIC, BARE} <= set(ElementTree.fromstring(chart(bench.hit_rates)).itertext())


async def test_the_checks_fail_when_hits_are_not_hits(bench):
    unseen = Load(Shape(), bench.new_numbers(10), limit=200)
    async with runic(bench) as proxy, bare_relay(bench) as relay:
        with pytest.raises(BenchError, match="hits were not hits: Runic made 10 upstream calls"):
            await checked.hits(bench, proxy, unseen)
        with pytest.raises(BenchError, match="bare relay made 20 upstream calls for 10 different"):
            await checked.warm(bench, Shape(), relay)
        with pytest.raises(BenchError, match="answers with an error status"):
            await checked.hits(bench, replace(relay, origin=f"{relay.origin}/nowhere"), unseen)


async def test_the_checks_fail_when_the_ledger_lacks_hits(bench, monkeypatch):
    async def stuck(*_):
        return {"hits": 0, "misses": 0, "groups": []}

    async with runic(bench) as proxy:
        load = await checked.warm(bench, Shape(), proxy)
        monkeypatch.setattr(checked, "summary", stuck)
        with pytest.raises(BenchError, match="the ledger has 0 hits"):
            await checked.hits(bench, proxy, replace(load, limit=200))


def test_a_ratio_is_the_median_of_each_rounds_own():
    row = ratio_row("", "", [1, 8, 90], [2, 4, 300], Target("at least", 0.6))

    assert (row.ratio, row.verdict) == ("0.50 (0.30–2.00)", Verdict.MISSED)
