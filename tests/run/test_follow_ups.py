"""A response that later turns name as their previous one serves other hidden text only if those hold too."""

import json
from unittest.mock import Mock

import pytest

from tests.dialects.answers import plain, response, said

RULES = "--rename", r"/work/job\d", "--mask", r"took (\d+)"


async def converse(run, upstream, folder, last, *, instructions="", later=None):
    """Take three turns, of which only the first names the folder. Return each result, and the last answer.

    `later` has the model and the controls of the turns after the first.
    """
    controls = {}
    asked, results = {"input": f"In {folder} it took {folder[-1]}00 ms."}, []
    for words in ("Noted.", "Go on.", last):
        response_id = f"resp_{len(upstream.calls)}"
        answer = plain(response(said(words.format(folder))) | {"id": response_id})
        upstream._unscripted = Mock(return_value=([answer], 200, {}, None))
        body = {"model": "m", "instructions": instructions.format(folder)} | asked
        reply = await run.ask(body, path="/v1/responses", **controls)
        results.append(reply.cache)
        asked = {"input": "And?", "previous_response_id": reply.json["id"]}
        controls = dict(later or {})
        asked["model"] = controls.pop("model", "m")
    return results, json.dumps(reply.json["output"])


@pytest.mark.parametrize("first_rules", [(), RULES])
@pytest.mark.parametrize("where", ["store", "cassette"])
@pytest.mark.parametrize(
    ("last", "instructions", "expected"),
    [
        ("rm -r {}/build", "", "miss"),
        ("All done.", "", "hit"),
        ("rm -r {}/build", "You are in {}.", "hit"),
    ],
)
async def test_a_later_turn_never_gets_an_earlier_turns_old_name(
    in_process, upstream, cassette, tmp_path, first_rules, where, last, instructions, expected
):
    def running(name, rules):
        kept = ("--cassette", cassette, "--store", tmp_path / f"{name}.db") if where == "cassette" else ()
        return in_process("--upstream", upstream.url, *kept, *rules)

    async with running("first", first_rules) as run:
        await converse(run, upstream, "/work/job1", last, instructions=instructions)
    async with running("second", RULES) as run:
        results, output = await converse(run, upstream, "/work/job2", last, instructions=instructions)
    assert results == [expected] * 3
    assert last.format("/work/job2") in output


@pytest.mark.parametrize(("last", "expected"), [("rm -r {}/build", "miss"), ("All done.", "hit")])
@pytest.mark.parametrize(
    ("later", "flags"),
    [
        ({"model": "other"}, ()),
        ({"intent": "other"}, ()),
        ({"session": "other"}, ()),
        ({}, ("--no-keep-params",)),
    ],
)
async def test_a_later_turn_is_checked_however_it_was_stored(
    in_process, upstream, later, flags, last, expected
):
    for folder in ("/work/job1", "/work/job2"):
        async with in_process("--upstream", upstream.url, *RULES, *flags) as run:
            results, output = await converse(run, upstream, folder, last, later=later)
    assert results == [expected] * 3
    assert last.format("/work/job2") in output
