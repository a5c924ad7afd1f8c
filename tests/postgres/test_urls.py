"""URLs as hosts hand them out."""

import asyncio
import contextlib
import os
import socket
import ssl

import pytest
import trustme

from benchmarks.postgres_server import NoPostgresError, postgres_cluster
from storage.backup import back_up
from storage.interfaces import StoreError
from storage.location import Location
from storage.records import Filter
from tests.client import runic
from tests.records import entry, miss

BOUND = "?sslmode=require&channel_binding=require"
AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def secure():
    """A server that speaks TLS, and asks for the password as `pg_hba.conf` does by default."""
    try:
        with postgres_cluster(fsync="off") as cluster:
            pem = cluster._folder / "data" / "server.pem"
            AUTHORITY.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
            pem.chmod(0o600)
            os.chown(pem, pem.parent.stat().st_uid, -1)
            cluster._settings |= {"ssl": "on", "ssl_cert_file": pem.name, "ssl_key_file": pem.name}
            cluster.restart()
            yield cluster
    except NoPostgresError as error:
        pytest.skip(str(error))


async def assert_works(store):
    await store.append([paid := miss()], [entry(paid)])
    assert len(await store.get([entry(paid).key])) == 1
    assert (await store.ledger.totals(Filter()))[None].misses == 1


@pytest.mark.parametrize(
    "query",
    [
        "connect_timeout=10&channel_binding=prefer&sslmode=prefer&",
        "connect_timeout=0&channel_binding=disable&keepalives=0&gssencmode=disable&sslsni=1",
        "application_name=x&fallback_application_name=y&client_encoding=UTF8&target_session_attrs=read-write",
        "load_balance_hosts=random&sslcompression=0&pgbouncer=true&connection_limit=1&schema=public",
        "sslMode=Prefer&channelBinding=Prefer&connectTimeout=10&tcpKeepAlive=true&ApplicationName=x",
        "ssl=false&options=-c%20work_mem%3D8MB&keepalives_idle=30&tcp_user_timeout=9000&sslrootcert=",
    ],
)
async def test_parameters_that_tune_a_client_are_taken(open_store, url, query):
    await assert_works(await open_store(f"{url}?{query}"))


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+asyncpg", "jdbc:postgresql"])
async def test_other_clients_schemes_are_taken(open_store, url, scheme):
    await assert_works(await open_store(url.replace("postgresql", scheme, 1)))


@pytest.mark.parametrize("query", ["user=me@server&password=SECRET", "password=SECRET@SECRET"])
def test_a_password_in_the_query_is_not_shown(query):
    assert "SECRET" not in str(Location.parse(f"postgresql://127.0.0.1/runic?{query}"))


def test_a_list_of_keywords_is_not_taken_for_a_file():
    with pytest.raises(ValueError, match="postgresql://"):
        Location.parse("host=127.0.0.1 dbname=runic password=secret")


async def test_keepalives_reach_the_socket(open_store, url):
    store = await open_store(
        f"{url}?keepalives=1&keepalives_idle=31&keepalives_interval=7&keepalives_count=4"
    )
    ours = store._database._writer._idle[0]._transport.get_extra_info("socket")
    options = (socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
    assert ours.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert [ours.getsockopt(socket.IPPROTO_TCP, option) for option in options] == [7, 4]


async def test_connect_timeout_takes_the_place_of_our_own(open_store, relay, monkeypatch):
    monkeypatch.setattr("storage.postgres.pool.CONNECT_S", 3600)
    relay.silent = True
    with pytest.raises(StoreError, match="does not answer"):
        await open_store(f"{relay.url}?connect_timeout=1")


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("channel_binding=require", "channel_binding=require needs TLS"),
        ("channel_binding=require&sslmode=disable", "sslmode=disable"),
        ("channel_binding=yes", "disable, prefer or require"),
        ("connect_timeout=soon", "connect_timeout must be a whole number"),
        ("gssencmode=require", "gssencmode.*sslmode=verify-full"),
        ("require_auth=scram-sha-256", "require_auth"),
        ("sslrootcert=system&sslmode=require", "verify-full"),
        ("ssl=true", "SSL"),
        ("SSL_Mode=no-verify", "SSL"),
        ("sslmode=sometimes", "sslmode"),
        ("mistyped=1", "mistyped"),
    ],
)
async def test_a_safeguard_that_cannot_be_had_is_refused(open_store, url, query, complaint):
    with pytest.raises(StoreError, match=complaint):
        await open_store(f"{url}?{query}")


async def test_channel_binding_is_met_by_the_store_a_command_and_a_backup(
    open_store, secure, tmp_path, monkeypatch
):
    url = secure.new_database() + BOUND + "&keepalives=1&connect_timeout=30"
    await assert_works(await open_store(url))
    without_password = url.replace(f":{secure.password}", "")
    ran = await runic("summary", "--json", "--store", without_password, env={"PGPASSWORD": secure.password})
    assert ran.json["misses"] == 1
    with pytest.raises(StoreError, match="in PGPASSWORD"):
        await open_store(without_password)
    monkeypatch.setenv("PATH", str(secure.programs), prepend=os.pathsep)
    await back_up(Location.parse(url), tmp_path / "runic.dump")
    with pytest.raises(StoreError, match="password authentication failed"):
        await open_store(url.replace(secure.password, "wrong"))


async def test_the_systems_certificates_verify_a_server(open_store, secure, tmp_path, monkeypatch):
    url = secure.new_database() + "?sslrootcert=system&channel_binding=require"
    monkeypatch.setenv("SSL_CERT_FILE", str(roots := tmp_path / "roots.pem"))
    trustme.CA().cert_pem.write_to_path(roots)
    with pytest.raises(StoreError, match="certificate verify failed"):
        await open_store(url)
    AUTHORITY.cert_pem.write_to_path(roots)
    await assert_works(await open_store(url))


@pytest.fixture
async def stand_in():
    """Starts a TLS server of the test's own, which hands each client to a function. Gives its port."""
    servers, context = [], ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)

    async def start(serve):
        async def accept(reader, writer):
            with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
                await reader.readexactly(8)
                writer.write(b"S")
                await writer.start_tls(context)
                await serve(reader, writer)

        servers.append(await asyncio.start_server(accept, "127.0.0.1", 0))
        return servers[-1].sockets[0].getsockname()[1]

    yield start
    for server in servers:
        server.close()


async def test_channel_binding_notices_a_relay_that_opens_the_tls(open_store, secure, stand_in):
    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def relay(near_reader, near):
        far_reader, far = await asyncio.open_connection("127.0.0.1", secure.port)
        far.write((8).to_bytes(4) + (80877103).to_bytes(4))
        await far_reader.readexactly(1)
        context = ssl.create_default_context()
        AUTHORITY.configure_trust(context)
        await far.start_tls(context, server_hostname="127.0.0.1")
        await asyncio.gather(copy(near_reader, far), copy(far_reader, near))

    url = secure.new_database().replace(f":{secure.port}/", f":{await stand_in(relay)}/")
    await assert_works(await open_store(url + "?sslmode=require"))
    with pytest.raises(StoreError, match="channel binding check failed"):
        await open_store(url + BOUND)


@pytest.mark.parametrize("asked", [b"\0\0\0\0", b"\0\0\0\3", b"\0\0\0\5salt", b"\0\0\0\x0aSCRAM-SHA-256\0\0"])
async def test_a_server_that_does_not_bind_the_channel_hears_no_password(open_store, stand_in, asked):
    heard = asyncio.get_running_loop().create_future()

    async def serve(reader, writer):
        await reader.read(2**16)
        writer.write(b"R" + (4 + len(asked)).to_bytes(4) + asked)
        heard.set_result(await reader.read())

    with pytest.raises(StoreError, match="channel_binding=require cannot be met"):
        await open_store(f"postgresql://runic:secret@127.0.0.1:{await stand_in(serve)}/runic{BOUND}")
    assert await heard == b""
