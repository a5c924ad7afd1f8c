"""The openrouter-savings command, with a real proxy and upstreams on loopback."""

import asyncio
import json
import os
import socket
import sys
from decimal import Decimal

import pytest
from aiohttp import web

from benchmarks.openrouter_savings import cli, run
from benchmarks.openrouter_savings.simulator import reply, serving, simulated_usage


async def command(*args, **variables):
    env = {name: value for name, value in os.environ.items() if name != "OPENROUTER_API_KEY"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.openrouter_savings", *args),
        env={**env, "COLUMNS": "80", **variables},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    out, err = await process.communicate()
    complaints = [line for line in err.decode().splitlines() if not line.startswith("Running ")]
    return process.returncode, out.decode(), complaints


class Upstream:
    """Answers with `answer(body, number of the call)`, and remembers each call."""

    def __init__(self, answer):
        self.answer, self.headers, self.bodies = answer, [], []

    async def handle(self, request):
        body = await request.json()
        self.headers.append(request.headers)
        self.bodies.append(body)
        return self.answer(body, len(self.bodies))

    async def benchmark(self, *args, **variables):
        async with serving(self.handle) as url:
            return await command("--upstream", url, *args, **variables)


def good(body, number):
    return reply(body, f"Answer {number}", simulated_usage(body))


async def test_a_simulated_run_says_so_and_reconciles():
    status, out, complaints = await command("--simulate")
    assert (status, complaints) == (0, [])
    assert "SIMULATED" in out
    assert "OK: /summary equals" in out
    assert "Apportioned by length" in " ".join(out.split())


async def test_a_reindex_pays_only_for_new_chunks_when_it_goes_input_by_input():
    result = json.loads((await command("--simulate", "--json"))[1])
    batches, inputs = (result["workloads"][name] for name in ("reindex", "reindex-input"))
    assert (batches["hits"], batches["inputsReused"]) == (0, 0)
    assert (inputs["inputsReused"], inputs["tokensSaved"]) == (58, 0)
    unspent = batches["tokensSpent"] - inputs["tokensSpent"]
    assert result["apportioned"]["tokensSaved"] == pytest.approx(unspent, rel=0.02)


async def test_every_repeat_is_saved_and_the_spend_is_what_the_upstream_billed():
    upstream = Upstream(good)
    status, out, _ = await upstream.benchmark("--json", "--model", "some/model", OPENROUTER_API_KEY="sk-or-1")
    result = json.loads(out)
    assert (status, result["reconciled"], result["simulated"]) == (0, True, False)
    hits = {name: sums["hits"] for name, sums in result["workloads"].items()}
    repeats = {"pr-summaries": 8, "agent-resume": 5, "eval-rerun": 8, "burst": 12, "rerun-rules": 6}
    assert hits == repeats | dict.fromkeys(("rerun", "reindex", "reindex-input", "control"), 0)
    assert list(result["skipped"]) == ["reindex", "reindex-input"]
    assert result["workloads"]["control"]["tokensSaved"] == 0
    billed = [simulated_usage(body) for body in upstream.bodies]
    assert result["total"]["tokensSpent"] == sum(usage["total_tokens"] for usage in billed)
    assert result["total"]["spentNanoUsd"] == sum(round(usage["cost"] * 1e9) for usage in billed)
    forms = {(body["model"], body.get("stream")) for body in upstream.bodies}
    assert forms == {("some/model", True), ("some/model", None)}
    assert not any("sk-or-1" in value for headers in upstream.headers for value in headers.values())


def test_a_summary_that_is_one_nano_dollar_off_fails_the_run(monkeypatch, capsys):
    read_summary = run.read_summary

    async def one_off(http):
        summary = await read_summary(http)
        return {**summary, "costSavedUsd": summary["costSavedUsd"] + Decimal("1e-9")}

    monkeypatch.setattr(run, "read_summary", one_off)
    assert cli.savings(["--simulate"], standalone_mode=False) == 1
    out, err = capsys.readouterr()
    assert "MISMATCH in total: costSavedUsd" in err
    assert "OK" not in out


async def test_answers_that_are_not_stored_still_reconcile():
    def unreliable(body, number):
        if "status page" in body["messages"][0]["content"] or number % 7 == 2:
            return reply(body, " ", simulated_usage(body))
        if number % 7 == 3:
            return web.json_response({"error": {"code": 502, "message": "Provider failed"}})
        if number % 7 == 4:
            return web.json_response({"error": {"code": 429, "message": "Slow down"}}, status=429)
        response = good(body, number)
        if number % 7 == 5:
            response.body = response.body[:-14]  # A stream keeps its usage and loses its end.
        return response

    status, out, complaints = await Upstream(unreliable).benchmark("--json")
    result = json.loads(out)
    assert (status, complaints) == (0, [])
    assert result["workloads"]["burst"]["tokensSaved"] == 0
    assert result["total"]["failed"] > 0
    assert result["total"]["unknownUsage"] > 0


@pytest.mark.parametrize("reports_cost", [True, False])
async def test_the_cap_stops_the_run_before_it_is_passed(reports_cost):
    usd_per_token = 2e-6  # The default --max-price.

    def dear(body, number):
        tokens = simulated_usage(body)["total_tokens"]
        cost = tokens * usd_per_token if reports_cost else None
        return reply(body, f"Answer {number}", {"total_tokens": tokens, "cost": cost})

    upstream = Upstream(dear)
    status, out, (complaint,) = await upstream.benchmark("--json", "--max-usd", "0.004")
    result = json.loads(out)
    assert (status, result["stoppedByCap"], result["reconciled"]) == (3, True, True)
    assert "--max-usd" in complaint
    assert 0 < sum(simulated_usage(body)["total_tokens"] for body in upstream.bodies) * usd_per_token <= 0.004


async def test_a_burst_that_could_pass_the_cap_is_not_started():
    status, out, _ = await Upstream(good).benchmark("--json", "--max-usd", "0.01")
    workloads = json.loads(out)["workloads"]
    assert (status, workloads["eval-rerun"]["requests"], workloads["burst"]["requests"]) == (3, 20, 0)


@pytest.mark.parametrize(("code", "cure"), [(401, "--key-env"), (400, "--model"), (404, "--model")])
async def test_a_refusal_gets_one_line_after_one_call(code, cure):
    error = {"error": {"code": code, "message": "No [bold]luck\n\x1b[2J with secret-1"}}
    upstream = Upstream(lambda body, number: web.json_response(error, status=code))
    status, out, (complaint,) = await upstream.benchmark("--key-env", "MY_KEY", MY_KEY="secret-1")
    assert (status, out) == (2, "")
    assert [headers["Authorization"] for headers in upstream.headers] == ["Bearer secret-1"]
    assert cure in complaint
    assert "No [bold]luck" in complaint
    assert complaint.isprintable()
    assert "secret-1" not in complaint


async def test_an_upstream_without_usage_is_not_passed_as_reconciled():
    status, _, (complaint,) = await Upstream(lambda body, number: reply(body, "Hi", None)).benchmark()
    assert status == 2
    assert "usage.total_tokens" in complaint


async def test_an_unreachable_upstream_gets_one_line():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"
        status, _, (complaint,) = await command("--upstream", url)
    assert status == 2
    assert url in complaint


@pytest.mark.parametrize("flags", [("--max-usd", "nan"), ("--max-price", "0"), ("--simulat",)])
async def test_a_bad_flag_gets_one_line(flags):
    status, _, (complaint,) = await command("--simulate", *flags)
    assert status == 2
    assert flags[0] in complaint


async def test_with_nothing_chosen_it_explains_the_three_ways():
    status, _, lines = await command()
    assert status == 2
    assert all(way in "".join(lines) for way in ("OPENROUTER_API_KEY", "--upstream", "--simulate"))
