"""Embeddings input by input, with the real LangChain and LlamaIndex: a re-index, and a stored batch."""

import asyncio
import contextlib
import json
import os
import random
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.throughput.bench import PATIENCE_S, Bench, bytes_in, scratch
from benchmarks.throughput.embedder import embedding_upstream, vector_of
from benchmarks.throughput.errors import AbsentError, check
from benchmarks.throughput.rounds import interleave, time_row
from benchmarks.throughput.rows import Row, Target, amount_row, duration, size
from benchmarks.throughput.servers import base_url, runic

PER_INPUT = ("--embeddings", "per-input")
CHUNKS_IN_A_PAGE = 8
WORDS_IN_A_CHUNK = 130
THROUGH_RUNIC, FILE_CACHE = "Runic through the OpenAI SDK", "CacheBackedEmbeddings"


class Indexers:
    """The process that has those libraries. It runs on the load's core."""

    def __init__(self, process: asyncio.subprocess.Process, folder: Path) -> None:
        self._process = process
        self._folder = folder

    async def reply(self) -> dict[str, Any]:
        assert self._process.stdout
        line = await asyncio.wait_for(self._process.stdout.readline(), PATIENCE_S)
        check(bool(line), "the indexers' process ended; its error is above")
        reply: dict[str, Any] = json.loads(line)
        return reply

    async def embed(self, client: str, origin: str, texts: Sequence[str], checksum: int) -> float:
        """The seconds that it took. The vectors must be the upstream's own."""
        assert self._process.stdin
        job = {"client": client, "baseUrl": base_url(origin), "folder": str(self._folder), "texts": texts}
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
        reply = await self.reply()
        check(reply["checksum"] == checksum, f"{client} got other vectors than the upstream's")
        return float(reply["seconds"])


async def _stop(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def _indexers(bench: Bench) -> Indexers:
    if not bench.plan.indexers.exists():
        raise AbsentError("LangChain and LlamaIndex are not installed; `make bench` installs them")
    folder = bench.until_the_end.enter_context(scratch())
    process = await asyncio.create_subprocess_exec(
        *(bench.plan.indexers, "-P", Path(__file__).parents[1] / "indexers.py"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "LANGSMITH_TRACING": "false"},
    )
    bench.until_the_end.push_async_callback(_stop, process)
    indexers = Indexers(process, folder / "vectors")
    bench.versions |= await indexers.reply()
    return indexers


def _chunks(count: int, seed: int) -> list[str]:
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(2, 9))) for _ in range(5000)]
    return [" ".join(chance.choices(words, k=WORDS_IN_A_CHUNK)) for _ in range(count)]


def _edited(chunks: list[str]) -> list[str]:
    """One chunk changed in each of two pages, and a page added at the start, which shifts every batch."""
    new = _chunks(CHUNKS_IN_A_PAGE + 2, seed=2)
    edited = list(chunks)
    edited[len(chunks) // 3], edited[len(chunks) // 2] = new.pop(), new.pop()
    return new + edited


def _checksum(texts: Sequence[str]) -> int:
    return zlib.crc32(b"".join(map(vector_of, texts)))


async def reindex(bench: Bench) -> list[Row]:
    indexers, rows = await bench.once(_indexers), []
    before = _chunks(bench.plan.chunks, seed=1)
    after = _edited(before)
    new, passes = len(set(after) - set(before)), [(texts, _checksum(texts)) for texts in (before, after)]
    for client in ("LangChain", "LlamaIndex"):
        paid, sizes = list[int](), list[int]()
        with scratch() as folder:
            async with embedding_upstream() as upstream:
                for texts, checksum in passes:
                    async with runic(
                        bench, folder / "runic.db", upstream=upstream.origin, more=PER_INPUT
                    ) as proxy:
                        await indexers.embed(client, proxy.origin, texts, checksum)
                    paid.append(upstream.inputs - sum(paid))
                    sizes.append(bytes_in(folder))
        growth = (sizes[1] / sizes[0] - 1) * 100
        rows += [
            amount_row(
                f"Re-index through {client}, inputs paid for",
                f"{paid[1]:,} of {len(after):,}, with {new} new",
                paid[1],
                Target("at most", new, "inputs"),
            ),
            amount_row(
                f"Re-index through {client}, growth of the store",
                f"{growth:.2f}% of {size(sizes[0])}",
                growth,
                Target("under", 2, "%"),
            ),
        ]
    return rows


async def stored_batch(bench: Bench) -> list[Row]:
    """Both are timed in the client, until it holds lists of floats."""
    indexers, texts = await bench.once(_indexers), _chunks(min(bench.plan.chunks, 2048), seed=3)
    checksum = _checksum(texts)
    async with (
        embedding_upstream() as upstream,
        runic(bench, upstream=upstream.origin, more=PER_INPUT) as proxy,
    ):
        turns = {
            THROUGH_RUNIC: partial(indexers.embed, "OpenAI SDK", proxy.origin, texts, checksum),
            FILE_CACHE: partial(indexers.embed, FILE_CACHE, upstream.origin, texts, checksum),
        }
        for fill in turns.values():
            await fill()
        times = await interleave(bench, turns, duration, bench.plan.rounds)
        check(upstream.inputs == 2 * len(texts), "a stored vector was asked for again")
    title = f"A stored batch of {len(texts):,} vectors, against LangChain's file store"
    return [time_row(title, times, THROUGH_RUNIC, FILE_CACHE, Target("under", 1))]
