"""The team's compose file, as far as it can be checked without an engine, and the sizing script."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from benchmarks import postgres_sizing
from proxy.limits import SHUTDOWN_S
from tests.client import runic

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker/compose.team.yaml").read_text())["services"]
DATABASE = SERVICES.pop("postgres")


def test_two_replicas_are_published_on_loopback_and_the_database_is_not_published():
    assert [s["ports"] for s in SERVICES.values()] == [["127.0.0.1:8790:8790"], ["127.0.0.1:8791:8790"]]
    assert "ports" not in DATABASE


def test_the_replicas_name_the_database_and_get_time_to_stop():
    server = DATABASE["environment"]
    for replica in SERVICES.values():
        url = urlsplit(replica["environment"]["RUNIC_STORE"])
        assert (url.hostname, url.username, url.path[1:]) == (
            "postgres",
            server["POSTGRES_USER"],
            server["POSTGRES_DB"],
        )
        assert replica["environment"]["PGPASSWORD"] == server["POSTGRES_PASSWORD"]
        assert int(replica["stop_grace_period"].removesuffix("s")) > SHUTDOWN_S


async def test_the_password_may_come_from_the_environment(url, cluster):
    bare = url.replace(f":{cluster.password}@", "@")
    assert (await runic("verify", "--store", bare, env={"PGPASSWORD": cluster.password})).status == 0


async def test_the_sizing_script_fills_its_tables(url, store, capsys, monkeypatch):
    monkeypatch.setattr(postgres_sizing, "RATES", ((2, 32),))
    await postgres_sizing.report(url, seconds=0.05, scale=0.05)
    rows = re.findall(r"\| ([\d,]+) \|$", capsys.readouterr().out, re.MULTILINE)
    hit, miss, entry, misses_per_s = (int(figure.replace(",", "")) for figure in rows)
    assert 50 < hit < miss < 4000 < entry and misses_per_s > 0
    assert await store.audit() == []
