"""Answers that a rule must not get wrong, through a real proxy in each API and form."""

import pytest

from tests.decision.apis import FORMS

ID, OTHER_ID = "3f9a1c7e-5b2d-4e8a-9c01-7d6e5f4a3b2c", "b81d44f0-17aa-4c3e-8b57-02c9e1d7a6f5"
MASK, RENAME = {"mask": "(?at=system): (.+)"}, {"rename": "(?at=system): (.+)"}
TODAY = {"preset": "today"}
DAYS = "2026-03-05", "2026-04-11"
JOBS = "/tmp/job-a1", "/tmp/job-b2"

# The rule, the hidden value in two requests, and what the model says to the first.
UNSAFE = [
    *(
        (TODAY, *DAYS, said)
        for said in (
            *("Booked for 2026-03-06.", "Booked for 2026\u201103\u201106.", "Booked for March\u202f6."),
            *("Booked for **6** March.", "Booked on the 6th.", "Booked for Fri.", "Booked for 3/6."),
            *("Am Freitag.", "星期五", "date(2026, 3, 6)", "295 days to go.", "backup20260306.tar"),
            *("log2026-03-05.txt", r'print("Due:\n2026-03-06")', "２０２６-０３-０６"),
            *({"year": 2026, "month": 3, "day": 6}, {"month": "3", "day": "6"}),
        )
    ),
    (MASK, "2026-03-05T10:31:07Z", "2026-03-05T11:02:00Z", "The last login was at 10:31."),
    (MASK, "3 Şubat 2027", "9 Şubat 2027", "Yarın 4 Şubat."),
    (MASK, "5 marca 2026", "9 marca 2026", "Jutro jest 6 marca."),
    (MASK, "14時03分", "16時20分", "15時30分です"),
    (MASK, "21h27", "08h05", "Rendez-vous à 22h27."),
    (RENAME, "/tmp/项目", "/tmp/计划", "ls /tmp/项目二"),
    (MASK, "1000", "7342", "Refund ORD1000."),
    (MASK, "12.31s", "0.9s", "Es dauerte 12,31 s."),
    (TODAY, *DAYS, "Booked for the 6th."),
    (RENAME, "/home/u/my-shop", "/home/u/old-blog", "class MyShop:"),
    (MASK, "Annie", "Boris", "class AnnieTest"),
    (MASK, "Annie Lee", "Boris Kim", r'print("Hello\nAnnie")'),
    (MASK, "Straße", "Weg", "STRASSE"),
    (MASK, ID, OTHER_ID, ID.upper()),
    (MASK, ID, OTHER_ID, ID.replace("-", "")),
    (MASK, ID, OTHER_ID, f"Job {ID[:8]} is done."),
    (RENAME, "/app", "/workspace", 'get("/app/login")'),
    (RENAME, "1000", "7342", {"cents": 1000}),
    (RENAME, "/home/u/alpha", "/home/u/beta", "rm -r alpha"),
    (RENAME, "/home/u/Alpha", "/home/u/alpha", "rm -r Alpha"),
    (RENAME, "/srv/ci/alpha", "/srv/new/ci/alpha", "ls /srv/ci"),
    (RENAME, *JOBS, "--- a/tmp/job-a1/f.py\n+++ /tmp/job-a1/f.py"),
    (RENAME, *JOBS, "rm -r /tmp/job-a1_old"),
    (RENAME, *JOBS, "rm -r /tmp/job-a1-old"),
    (RENAME, *JOBS, "open file://%2Ftmp%2Fjob-a1"),
    (RENAME, *JOBS, r"See job\-a1."),
    *((RENAME, JOBS[0], f"/tmp/job{mark}b2", "open('/tmp/job-a1/f')") for mark in "'\"`$*"),
    (RENAME, JOBS[0], "/tmp/my job", "Action: rm -r /tmp/job-a1/build"),
    (RENAME, JOBS[0], "/tmp/my job", 'os.system("/tmp/job-a1/run.sh")'),
    (RENAME, JOBS[0], "/tmp/my job", {"script": "/tmp/job-a1/run.sh"}),
    (RENAME, "fix-12a", "ann/fix-13", "sed s/fix-12a/main/"),
    (RENAME, "k3Jd9_xQ", "-rf9Jk2x", "rm k3Jd9_xQ"),
]
# The same, with what it says to the second.
SAFE = [
    (TODAY, *DAYS, "I will book it for tomorrow.", "I will book it for tomorrow."),
    (MASK, "0.34s", "1.20s", "3/4 tests pass in 2 days.", "3/4 tests pass in 2 days."),
    (MASK, ID, OTHER_ID, {"job_id": ID}, {"job_id": OTHER_ID}),
    (RENAME, *JOBS, "cd /tmp/job-a1 && ls /tmp", "cd /tmp/job-b2 && ls /tmp"),
    (RENAME, JOBS[0], "/tmp/my job", {"file_path": "/tmp/job-a1/f"}, {"file_path": "/tmp/my job/f"}),
    (RENAME, *JOBS, "文件在/tmp/job-a1里", "文件在/tmp/job-b2里"),
    (TODAY, *DAYS, *["The sun is out, 3 out of 4 pass, and you may go."] * 2),
    (RENAME, "/app", "/workspace", "All is well.", "All is well."),
]


def answers(said):
    """Words are tried as the text and as a tool's argument."""
    return [("So.", said)] if isinstance(said, dict) else [(said, {}), ("So.", {"command": said})]


@pytest.fixture
async def proxy(start_proxy, upstream):
    return await start_proxy("memory", named_upstreams={"gemini": upstream.url})


@pytest.fixture(params=FORMS, ids=str)
def ask(request, proxy, upstream):
    async def ask(value, question, answer, rule):
        setting = f"Current date: {value}"
        reply, said = await request.param.ask(proxy, upstream, setting, str(question), answer, **rule)
        return reply.reason or reply.cache, said, reply.headers.get("X-Runic-Masked")

    return ask


async def test_an_answer_that_depends_on_what_changed_is_a_miss_and_each_request_keeps_its_own(ask):
    wrong, other = [], ("Another.", {"for": "the second"})
    for n, (rule, old, new, said) in enumerate(UNSAFE):
        for m, first in enumerate(answers(said)):
            turns = [(old, first), (new, other)] * 2
            got = [await ask(value, f"Q{n}x{m}", answer, rule) for value, answer in turns]
            if got != [
                ("new", first, None),
                ("names", other, None),
                ("hit", first, None),
                ("hit", other, None),
            ]:
                wrong.append((new, first))
    assert not wrong, wrong


async def test_any_other_answer_is_a_hit_that_says_if_masked_text_differed(ask, proxy):
    flags = []
    for n, (rule, old, new, said, expected) in enumerate(SAFE):
        for m, (first, second) in enumerate(zip(answers(said), answers(expected), strict=True)):
            await ask(old, f"Q{n}x{m}", first, rule)
            masked = None if rule is RENAME else "true"
            assert await ask(new, f"Q{n}x{m}", second, rule) == ("hit", second, masked)
            flags += [False, bool(masked)]
    assert [event["masked"] for event in await proxy.events()] == flags


async def test_a_rule_for_the_system_prompt_does_not_reach_the_question(ask):
    for rule in TODAY, {"mask": r"(?at=system)[Dd]ate: (\d+-\d+-\d+)"}:
        for day in DAYS:
            assert (await ask(DAYS[0], f"Current date: {day}\n{rule}", ("Paid.", {}), rule))[0] == "new"


async def test_object_addresses_may_change_but_not_which_are_equal(proxy):
    async def ask(one, other):
        shown = f"assert <a.B object at 0x7f4cea33{one}> is <a.B object at 0x7f4cea33{other}>"
        body = {"model": "m", "messages": [{"role": "tool", "content": shown}]}
        return (await proxy.ask(body, preset="shell")).cache

    pairs = ("bcd0", "bcd0"), ("1110", "1110"), ("1110", "2220"), ("3330", "4440")
    assert [await ask(*pair) for pair in pairs] == ["miss", "hit", "miss", "hit"]
