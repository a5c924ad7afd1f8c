"""Hits on an agent's requests, with presets and without. Each body is new, and so is parsed and searched."""

import json
from collections.abc import Callable
from functools import partial

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench
from benchmarks.throughput.rounds import race, rate_rows
from benchmarks.throughput.rows import Row, Target
from benchmarks.throughput.servers import Server, runic
from benchmarks.throughput.traffic import KB, NUMBER_MARK, Shape, prose
from benchmarks.throughput.wrk import Burst, Load

WITH, WITHOUT = "with presets", "no presets"
PRESETS = "claude-code,shell,today"

_FOLDER = "/work/app"
_OUTPUTS = (
    f"Read {_FOLDER}/calc.py\n",
    "".join(f"-rw-r--r-- 1 dev dev 120 Jan  2 10:0{n} file{n}.py\n" for n in range(4)),
    f"rootdir: {_FOLDER}\n=== 1 failed, 3 passed in 0.21s ===\n",
    f"Edited {_FOLDER}/calc.py\n",
)
_TURNS_APART = 8
_SIZE = 100 * KB

_Case = Callable[[str], list[dict[str, str]]]
"""The messages of a request, given the number in which one request differs from the next."""


def _setting(folder: str) -> str:
    return f"Primary working directory: {folder}\nToday's date is 2026-01-02.\n"


def _conversation(number: str) -> list[dict[str, str]]:
    first, *turns = json.loads(Shape(_SIZE).body(0))["messages"]
    for turn in turns[1::2]:
        turn["role"] = "tool"
    for n, turn in enumerate(turns[1::_TURNS_APART]):
        turn["content"] = _OUTPUTS[n % len(_OUTPUTS)] + turn["content"]
    turns[-1] = {"role": "tool", "content": f"4 passed in 0.{number}s\n{turns[-1]['content']}"}
    return [{"role": "system", "content": _setting(_FOLDER)}, first, *turns]


def _one_text(number: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": _setting(f"/work/{number}") + prose(_SIZE)}]


def _crowded_text(number: str) -> list[dict[str, str]]:
    outputs = (f"{prose(KB, n)}\n{_OUTPUTS[n % len(_OUTPUTS)]}" for n in range(_SIZE // KB))
    return [
        {"role": "system", "content": _setting(_FOLDER)},
        {"role": "tool", "content": f"{''.join(outputs)}4 passed in 0.{number}s\n"},
    ]


CASES: dict[str, tuple[_Case, float]] = {
    "a conversation with a new last turn": (_conversation, 0.6),
    "one text in a new folder": (_one_text, 0.4),
    "one new text with 100 tool outputs": (_crowded_text, 0.4),
}
"""Each with the share of the rate without presets that it should reach."""


def _shape(**fields: object) -> Shape:
    body = json.dumps(json.loads(Shape().body(0)) | fields).encode()

    class Given(Shape):
        def template(self) -> bytes:
            return body

    return Given(_SIZE)


async def _new_bodies(bench: Bench, server: Server, shape: Shape) -> Burst:
    return await checked.hits(bench, server, Load(shape, bench.new_numbers(10**7), cycle=False))


async def _measure(bench: Bench, title: str, case: _Case, share: float) -> list[Row]:
    # Without presets only equal params hit, so those requests differ in a field that no decision holds.
    exact = _shape(messages=case("0" * len(NUMBER_MARK)), usage={"run": NUMBER_MARK})
    async with (
        runic(bench, name=WITHOUT) as plain,
        runic(bench, name=WITH, more=("--preset", PRESETS)) as ruled,
    ):
        loads = ((plain, exact), (ruled, _shape(messages=case(NUMBER_MARK))))
        for server, shape in loads:
            await checked.ask_each(bench, server, shape, bench.new_numbers(2), connections=1)
        turns = {server.name: partial(_new_bodies, bench, server, shape) for server, shape in loads}
        rates = await race(bench, turns, bench.plan.rounds)
    targets = {WITHOUT: Target("at least", share)}
    return rate_rows(f"Hits with presets, 100 KB never seen before: {title}", rates, targets, ours=WITH)


async def measure(bench: Bench) -> list[Row]:
    return [row for title, case in CASES.items() for row in await _measure(bench, title, *case)]
