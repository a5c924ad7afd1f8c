import asyncio

from tests.client import question, runic


async def test_one_miss_by_a_prefix_of_its_signature(proxy, store_path):
    background = "Some background. " * 200
    first = await proxy.ask(question(f"{background}Be brief.\x1b[2J", seed=1))
    second = await proxy.ask(question(f"{background}Be thorough.\x1b[2J"), session="[red]ci")
    text, as_json, alone = await asyncio.gather(
        runic("explain", second.signature[:12].upper(), "--store", store_path),
        runic("explain", second.signature, "--json", "--store", store_path),
        runic("explain", first.signature, "--store", store_path),
    )
    assert text.out.splitlines() == [
        f"The nearest entry, {first.signature[:12]}, differs in:",
        "",
        "/messages/0/content",
        '  stored  "…ckground. Some background. Be brief.\\u001b[2J"',
        '  sent    "…ckground. Some background. Be thorough.\\u001b[2J"',
        *("", "/seed", "  stored  1", "  sent    absent"),
        *("", "session", '  stored  "default"', '  sent    "[red]ci"'),
    ]
    assert as_json.json == (await proxy.get(f"/explain/{second.signature}")).json
    assert alone.out.startswith("Nothing was stored before it")


async def test_what_kept_misses_from_being_hits(proxy, store_path):
    for user in "abc":
        await proxy.ask(question(metadata={"user_id": user}))
    text, as_json, filtered = await asyncio.gather(
        *(runic("explain", *more, "--store", store_path) for more in ([], ["--json"], ["--intent", "other"]))
    )
    assert text.out.startswith(
        "2 misses differed only in /metadata/user_id: 60 tokens, $0.000246\n  --ignore /metadata/user_id\n"
    )
    assert as_json.json == (await proxy.get("/explain")).json
    assert filtered.out.startswith("Searched 0 entries")


async def test_a_rule_that_the_file_has_is_not_advised_again(proxy, store_path, tmp_path):
    for user in "ab":
        await proxy.ask(question(user=user))
    (tmp_path / "runic.toml").write_text("ignore = '/user'")
    assert (await runic("explain", "--store", store_path, cwd=tmp_path)).out.startswith("Searched 2 entries")


async def test_a_mistake_gets_one_line():
    mistakes = {
        "xyz": "hex digits",
        "abcdef": "no stored entry",
        "--since=soon": "--since",
        "--intent=": "empty",
    }
    for argument, cause in mistakes.items():
        ran = await runic("explain", argument)
        assert (ran.status > 0, ran.out, ran.err.count("\n"), cause in ran.err) == (True, "", 1, True), ran
