"""The disk that an agent's conversation takes, ledger included. Every turn sends its whole history."""

import json
from collections.abc import Iterator

from benchmarks.throughput import checked
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.rows import Row, Target, ratio_row, size
from benchmarks.throughput.servers import runic
from benchmarks.throughput.traffic import KB, MODEL, prose

TURNS = 200
TARGET = Target("at most", 3)


def _requests(*, stamped: bool) -> Iterator[bytes]:
    """`stamped` puts a time that changes with each turn into the middle of the system prompt."""
    tools = [
        {"type": "function", "function": {"name": f"t{n}", "description": prose(500, -n)}} for n in range(8)
    ]
    history: list[dict[str, str]] = []
    for turn in range(TURNS):
        rules = f"{prose(4 * KB, 1000)} The time is {turn if stamped else 0}. {prose(4 * KB, 1001)}"
        history.append({"role": "user", "content": prose(1500, 2000 + turn)})
        messages = [{"role": "system", "content": rules}, *history]
        yield json.dumps({"model": MODEL, "messages": messages, "tools": tools}).encode()
        history.append({"role": "assistant", "content": prose(400, 3000 + turn)})


async def _row(bench: Bench, name: str, *, stamped: bool) -> Row:
    # The size is taken with the proxy stopped, when the write-ahead log has been moved into the file.
    with scratch() as folder:
        async with runic(bench, folder / "runic.db") as proxy, checked.storing(bench, proxy, TURNS):
            for request in _requests(stamped=stamped):
                await checked.ask(bench, proxy, request)
        taken = sum(file.stat().st_size for file in folder.iterdir())
    figures = f"whole store {size(taken)}, last request {size(len(request))}"
    return ratio_row(name, figures, [taken], [len(request)], TARGET)


async def measure(bench: Bench) -> list[Row]:
    return [
        await _row(bench, f"Disk for a conversation of {TURNS} turns", stamped=False),
        await _row(bench, "The same, with a clock in its system prompt", stamped=True),
    ]
