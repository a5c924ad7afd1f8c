"""The limits on a request, against a server under a cap on memory."""

import asyncio
import gzip
import zlib

import pytest

from proxy import limits
from proxy.limits import MIB
from storage.packing import zstd
from tests.faults.rig import sized
from tests.faults.wire import CHUNKED, calling, chunk, request_head, status_of

PACKERS = {
    "gzip": lambda: zlib.compressobj(1, wbits=31),
    "deflate": lambda: zlib.compressobj(1),
    "zstd": lambda: zstd.ZstdCompressor(),
}


def body_of(size):
    return b'{"input":"%b"}' % (b"a" * (size - 12))


def bomb(encoding, mebibytes):
    packer, spaces = PACKERS[encoding](), b" " * MIB
    return b"".join(packer.compress(spaces) for _ in range(mebibytes)) + packer.flush()


async def test_a_body_past_the_limit_gets_413_however_it_comes(start_server, upstream):
    server = await start_server()
    async with calling(server.origin, request_head(f"Content-Length: {limits.MAX_BODY_BYTES + 1}")) as caller:
        assert await status_of(caller[0]) == 413

    async with calling(server.origin, request_head(CHUNKED)) as (reader, writer):
        for _ in range(limits.MAX_BODY_BYTES // MIB):
            writer.write(chunk(b" " * MIB))
            await writer.drain()
        writer.write(chunk(b" "))
        assert await status_of(reader) == 413

    for encoding in PACKERS:
        reply = await server.ask(bomb(encoding, sized(80, 2048)), headers={"Content-Encoding": encoding})
        assert (reply.status, "64 MiB" in reply.message) == (413, True), encoding
    assert upstream.calls == 0
    assert server.growth_mib() < 400
    await server.settled()


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_a_body_at_the_limit_is_cached(start_server):
    server, body = await start_server(), body_of(limits.MAX_BODY_BYTES)
    assert (await server.ask(body)).cache == "miss"
    assert (await server.ask(gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})).cache == "hit"
    assert server.growth_mib() < 640


TINY_NODES = sized([b"[]"], [b"[]", b"{}", b"0", b'{"a":0}'])


def list_of(node, count):
    return b'{"input":[%b]}' % ((node + b",") * count)[:-1]


@pytest.mark.filterwarnings("ignore:Sending a large body")
@pytest.mark.parametrize("node", TINY_NODES)
async def test_a_body_of_tiny_nodes_is_answered_and_others_go_on(start_server, node):
    """Parsed, such a body takes some thirty times its size."""
    values = sized(limits.MAX_JSON_VALUES // 2, limits.MAX_JSON_VALUES)
    body = list_of(node, (values - 2) // (1 + node.count(b":")))
    server = await start_server(cap_bytes=1024 * MIB)
    await server.ask()
    clock = asyncio.get_running_loop().time
    huge, started, waits = asyncio.create_task(server.ask(body)), clock(), []
    while not huge.done():
        asked = clock()
        assert (await server.ask()).cache == "hit"
        waits.append(clock() - asked)
        await asyncio.sleep(0.02)
    print(f"{node}: {clock() - started:.1f} s; {len(waits)} hits meanwhile, the slowest {max(waits):.1f} s")
    assert ((await huge).status, (await huge).cache) == (200, "miss")
    assert len(waits) > 2
    assert server.growth_mib() < 128 * values // MIB


@pytest.mark.filterwarnings("ignore:Sending a large body")
@pytest.mark.parametrize("node", TINY_NODES)
async def test_a_body_of_too_many_nodes_is_refused_before_it_is_built(start_server, node):
    size = sized(16 * MIB, limits.MAX_BODY_BYTES)
    server = await start_server()
    reply = await server.ask(list_of(node, (size - 12) // (len(node) + 1)))
    assert (reply.status, "4,000,000 JSON values" in reply.message) == (413, True)
    assert server.growth_mib() < 4 * size // MIB


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
async def test_nesting_is_refused_just_past_the_limit(rig, opening, closing):
    def nested(depth):
        return b'{"a":%b0%b}' % (opening * (depth - 1), closing * (depth - 1))

    assert [(await rig.ask(nested(200))).cache for _ in range(2)] == ["miss", "hit"]
    for depth in (201, 2000, 100_000):
        reply = await rig.ask(nested(depth))
        assert (reply.status, "200 levels" in reply.message) == (400, True)


async def test_a_header_is_refused_past_the_limit(rig, upstream):
    assert (await rig.ask(headers={"X-Long": "a" * (limits.MAX_HEADER_BYTES - 10)})).status == 200
    long = "a" * (limits.MAX_HEADER_BYTES + 1)
    for start in (
        request_head(f"X-Long: {long}"),
        request_head(path=f"/v1/{long}"),
        request_head(*(f"X-{n}: a" for n in range(1000))),
    ):
        async with calling(rig.origin, start) as (reader, _):
            assert await status_of(reader) == 400
    assert upstream.calls == 1
    await rig.settled()
