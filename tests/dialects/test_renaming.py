"""A renamed answer is the one that would have come with the new names, or else there is none."""

import json
import random
from itertools import pairwise

import pytest

from proxy.decision.matching import HiddenValues, UnsafeAnswerError, adapt_answer
from proxy.dialects import DIALECTS
from storage.records import Outcome
from tests.dialects.answers import (
    CHAT,
    PLAIN,
    STREAM,
    USAGE,
    call,
    chat,
    chat_plain,
    chat_stream,
    chunk,
    completions,
    embeddings,
    forms,
    messages,
    payloads,
    plain,
    read,
    response,
    responses,
    said,
    sse,
    text,
)

OLD, NEW = "/work/one", "/home/b/second"
ODD_NAMES = [OLD, NEW, "/tmp/é😀/ü", "a1b2/c3d4", "/x/\u2028/y", "w-0/041z", "/srv/ünï/çø"]
GLUE = [" ", "\n", "/f.py ", '"', "\\ ", " 😀 ", ", ", "\t(", " é "]


def rename(route, kind, body, mapping=None):
    stored, new = (HiddenValues(names=side) for side in zip(*(mapping or {OLD: NEW}).items(), strict=True))
    try:
        return adapt_answer(DIALECTS[route], body, kind, stored, new).body
    except UnsafeAnswerError:
        return None


def split(words, rng):
    """Cut anywhere, also between the halves of a character, and with empty pieces."""
    units = words.encode("utf-16-le")
    size = len(units) // 2
    cuts = range(size) if rng.random() < 0.2 else sorted(rng.choices(range(size + 1), k=rng.randrange(6)))
    return [units[2 * a : 2 * b].decode("utf-16-le", "surrogatepass") for a, b in pairwise([0, *cuts, size])]


def joined(pieces):
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le")


def spelled(value, rng):
    """As JSON, in one of the ways that models write it."""
    way = rng.randrange(3)
    source = json.dumps(value, ensure_ascii=way == 0)
    return source.replace("/", "\\/").replace("w", "\\u0077") if way == 2 else source


def chat_forms(words, arguments, rng):
    custom = {"index": 1, "id": "c", "type": "custom", "custom": {"name": "sh", "input": words}}
    yield PLAIN, chat_plain({"content": words, "tool_calls": [call(arguments), custom]})
    lanes = [
        [{"content": piece} for piece in split(words, rng)],
        [{"tool_calls": [{"index": 0, "function": {"arguments": p}}]} for p in split(arguments, rng)],
        [{"tool_calls": [{"index": 1, "custom": {"input": p}}]} for p in split(words, rng)],
    ]
    order = [lane for lane in lanes for _ in lane]
    rng.shuffle(order)
    yield STREAM, chat_stream(*(lane.pop(0) for lane in order))


def chat_told(kind, body):
    if kind == STREAM:
        body = DIALECTS[CHAT].convert(body, kind, to_stream=False)
    message = json.loads(body)["choices"][0]["message"]
    function, custom = message["tool_calls"]
    return [message["content"], custom["custom"]["input"]], [json.loads(function["function"]["arguments"])]


def completions_forms(words, arguments, rng):
    yield PLAIN, completions(words)[1]
    pieces = [{"choices": [{"text": piece}]} for piece in split(words, rng)]
    yield STREAM, sse(*pieces, {"choices": [{"finish_reason": "stop", "text": ""}], "usage": USAGE})


def completions_told(kind, body):
    values = payloads(body) if kind == STREAM else [json.loads(body)]
    return [joined(value["choices"][0]["text"] for value in values)], []


def messages_forms(words, arguments, rng):
    yield (
        PLAIN,
        messages(text(words), {"type": "tool_use", "input": "@"})[1].replace(b'"@"', arguments.encode()),
    )
    first, *rest = split(words, rng)
    events = [{"type": "content_block_start", "index": 0, "content_block": text(first)}]
    events += [{"type": "content_block_delta", "index": 0, "delta": {"text": piece}} for piece in rest]
    events += [
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "input": {}}}
    ]
    events += [
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": p}}
        for p in split(arguments, rng)
    ]
    events += [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}}, {"type": "message_stop"}]
    yield STREAM, sse(*events, named=True)


def messages_told(kind, body):
    if kind == PLAIN:
        words, use = json.loads(body)["content"]
        return [words["text"]], [use["input"]]
    parts = [event.get("delta") or event.get("content_block", {}) for event in payloads(body)]
    words, arguments = (joined(part.get(key, "") for part in parts) for key in ("text", "partial_json"))
    return [words], [json.loads(arguments)]


def responses_forms(words, arguments, rng):
    items = [
        said(words),
        {"type": "function_call", "arguments": arguments},
        {"type": "custom_tool_call", "input": words},
    ]
    whole = response(*items) | {"instructions": words}
    yield PLAIN, plain(whole)
    events = [{"type": "response.content_part.done", "output_index": 0, "part": items[0]["content"][0]}]
    tellings = [
        ("output_text", "text", words),
        ("function_call_arguments", "arguments", arguments),
        ("custom_tool_call_input", "input", words),
    ]
    for n, (kind, field, told) in enumerate(tellings):
        events += [
            {"type": f"response.{kind}.delta", "output_index": n, "delta": p} for p in split(told, rng)
        ]
        events.append({"type": f"response.{kind}.done", "output_index": n, field: told})
        events.append({"type": "response.output_item.done", "output_index": n, "item": items[n]})
    yield STREAM, sse(*events, {"type": "response.completed", "response": whole})


def responses_told(kind, body):
    events = payloads(body) if kind == STREAM else [{"response": json.loads(body)}]
    whole = events[-1]["response"]
    holders = [*events, *whole["output"], *(e.get("item") or e.get("part", {}) for e in events)]
    holders += [part for holder in holders for part in holder.get("content", [])]
    words = [whole["instructions"], *(h[key] for h in holders for key in ("text", "input") if key in h)]
    arguments = [holder["arguments"] for holder in holders if "arguments" in holder]
    if kind == STREAM:
        for n, told in enumerate([words, arguments, words]):
            told.append(joined(e.get("delta", "") for e in events if e.get("output_index") == n))
    assert len(set(arguments)) == 1
    return words, [json.loads(arguments[0])]


APIS = {
    CHAT: (chat_forms, chat_told),
    "completions": (completions_forms, completions_told),
    "messages": (messages_forms, messages_told),
    "responses": (responses_forms, responses_told),
}


def renaming(rng):
    a, b, c, d = rng.sample(ODD_NAMES, 4)
    return rng.choice(
        [{a: b, c: d}, {a: b, b: a}, {a: b, b: c}, {a: b, f"{a}/sub": c}, {a: b, f"{a}/sub": f"{a}/sub"}]
    )


def output(names, script):
    words = "Use " + "".join(names[which] + glue for which, glue in script) + names[0]
    return words, {"note": words, "files": {names[1]: [names[0], 1.5]}, "json": json.dumps([names[0]])}


@pytest.mark.parametrize("route", APIS)
def test_any_names_in_any_split_come_out_as_if_the_model_had_written_them(route):
    rng, (build, told) = random.Random(route), APIS[route]
    for _ in range(150):
        mapping = renaming(rng)
        script = [(rng.randrange(2), rng.choice(GLUE)) for _ in range(rng.randrange(4))]
        stored_words, stored_arguments = output(list(mapping), script)
        words, arguments = output(list(mapping.values()), script)
        nested = json.loads(arguments.pop("json"))
        for kind, body in build(stored_words, spelled(stored_arguments, rng), rng):
            again = rename(route, kind, body, mapping)
            assert again is not None, (mapping, body)
            texts, calls = told(kind, again)
            assert set(texts) == {words}
            assert all(json.loads(given.pop("json")) == nested and given == arguments for given in calls)
            assert read(route, kind, [again]) == read(route, kind, [body])
            assert read(route, kind, [again]).outcome is Outcome.STORED


def saying(words, **message):
    answers = [chat({"content": words} | message)]
    if not message:
        answers += [completions(words), responses(said(words)), messages(text(words))]
    return [form for answer in answers for form in forms(answer)]


def test_no_other_byte_changes():
    body = (
        b'\xef\xbb\xbf\n {"n": 1.10, "seed": 123456789012345678901234567890, "choices" : [{"message": '
        rb'{"content": "\ud83d \/ \u00E9 %b", '
        rb'"tool_calls": [{"function": {"arguments": "{ \"a\":\"\\u003c %b\" }"}}]}}]}'
    )
    assert rename(CHAT, PLAIN, body % (rb"\/work\/one", rb"\\/w\\u006Frk/one")) == body % (
        (NEW.encode(),) * 2
    )
    framed = (
        b': wait\r\n\r\nid: 1\r\ndata:{"choices":\r\ndata: [{"delta": {"content": "\xc3\xa9 %b"}}]}\r\n\r\n'
    )
    assert rename(CHAT, PLAIN, framed % OLD.encode()) == framed % NEW.encode()


def test_without_a_stored_name_or_with_equal_names_it_is_the_stored_bytes():
    for route, kind, body in saying("Someone works at home.") + forms(embeddings([0.5])):
        assert rename(route, kind, body) is body
    for route, kind, body in saying(OLD, audio={"transcript": OLD}):
        assert rename(route, kind, body, {OLD: OLD}) is body


def test_reasoning_is_neither_searched_nor_rewritten():
    thought = f"{OLD} or {NEW}"
    details = [{"type": "reasoning.text", "text": thought, "signature": "c2ln"}]
    item = {"type": "reasoning", "summary": [{"text": thought}], "content": [{"text": thought}]}
    for make in (
        lambda name: chat({"content": name, "reasoning": thought, "reasoning_details": details}),
        lambda name: messages({"type": "thinking", "thinking": thought, "signature": "c2ln"}, text(name)),
        lambda name: responses(item, said(name)),
        lambda name: chat({"tool_calls": [call(json.dumps({"reasoning": name, "type": "thinking"}))]}),
    ):
        assert [rename(*form) for form in forms(make(OLD))] == [body for _, _, body in forms(make(NEW))]


def test_structured_output_stays_json():
    for route, kind, body in saying(json.dumps({"path": 'C:\\a\\old "y"'})):
        again = rename(route, kind, body, {'C:\\a\\old "y"': 'C:\\a\\new "x"'})
        assert again not in (body, None)
        assert read(route, kind, [again], wants_json=True).outcome is Outcome.STORED


def test_choices_and_calls_without_an_index_are_kept_apart():
    def stream(*pieces):
        calls = [
            {"id": "a", "function": {"arguments": '"' + pieces[0]}},
            {"function": {"arguments": pieces[1] + '"'}},
        ]
        calls.append({"id": "b", "function": {"arguments": "{}"}})
        deltas = [({"content": pieces[0]}, 0), ({"content": "x"}, 1), ({"content": pieces[1]}, 0)]
        deltas += [({"tool_calls": [piece]}, 1) for piece in calls]
        return sse(*(chunk(delta, index=index) for delta, index in deltas))

    assert rename(CHAT, STREAM, stream(OLD[:3], OLD[3:])) == stream(NEW, "")


def test_a_ranking_repeats_the_new_documents():
    def ranking(name):
        return plain({"results": [{"index": 0, "document": {"text": f"in {name}"}}, {"document": name}]})

    assert rename("rerank", PLAIN, ranking(OLD)) == ranking(NEW)


@pytest.mark.parametrize(
    ("words", "mapping"),
    [
        (f"cp {OLD}/f {NEW}/f", {OLD: NEW}),
        (f"mkdir {NEW}", {OLD: NEW}),
        ("/aaa/src", {"/aaa": "/bbb", "/ccc": "/bbb/src"}),
        ("step 42", {"42": "43"}),
        ("file://%2Fwork%2Fone", {OLD: NEW}),
        ("/WORK/One", {OLD: NEW}),
        ("gcc -I/work/one/include", {OLD: NEW}),
        ("/private/work/one", {OLD: NEW}),
        (r"printf 'a\n/work/one'", {OLD: NEW}),
        (r"sed s/\/work\/one//", {OLD: NEW}),
        (r"cd /my\ work", {"/my work": NEW}),
        (r"open('C:\\work\\f')", {"C:\\work": NEW}),
        ("C:/work/f", {"C:\\work": NEW}),
        (r"print('/caf\u00e9')", {"/café": NEW}),
        ("<p>/R&amp;D</p>", {"/R&D": NEW}),
        ("/work/one/f", {"/work/one/": "/work/two/"}),
        ('{"id": 12345678}', {"12345678": "1234abcd"}),
        *((touched, {OLD: NEW}) for touched in (f"{OLD}2", f"x{OLD}", f"{OLD}-b", f"{OLD}_c")),
    ],
)
def test_a_name_that_is_taken_or_spelled_another_way_is_a_miss(words, mapping):
    in_arguments = forms(chat({"tool_calls": [call(json.dumps({"cmd": words}))]}))
    assert {rename(*form, mapping) for form in saying(words) + in_arguments} == {None}


def test_a_name_with_a_space_needs_quotes_in_a_command():
    new = "/my work/b"

    def running(arguments):
        function = {"type": "function_call", "arguments": json.dumps(arguments)}
        use = {"type": "tool_use", "input": arguments}
        answers = chat({"tool_calls": [call(function["arguments"])]}), responses(function), messages(use)
        return [form for answer in answers for form in forms(answer)]

    for bare in {"command": f"rm -r {OLD}/build"}, {"cmd": ["sh", "-c", f"cd {OLD}"]}:
        assert {rename(*form, {OLD: new}) for form in running(bare)} == {None}
    stored, wanted = (running({"command": f'rm -r "{name}/build"', "workdir": name}) for name in (OLD, new))
    assert [rename(*form, {OLD: new}) for form in stored] == [body for _, _, body in wanted]


def test_the_calls_of_coding_agents_are_renamed():
    def turns(folder):
        patch = f"*** Begin Patch\n*** Update File: {folder}/sum.py\n@@\n-a - b\n+a + b\n*** End Patch\n"
        edit = {"file_path": f"{folder}/sum.py", "old_string": 'print("\\n")', "new_string": "{}"}
        run = json.dumps({"cmd": f"cd {folder} && pytest -q {folder}/tests", "workdir": folder})
        words = f"Fixed [sum.py]({folder}/sum.py:2) in `{folder}`.\n{folder}/sum.py\n```python\n```"
        thought = {"type": "thinking", "thinking": f"Look in {OLD}", "signature": "c2ln"}
        answers = [
            messages(thought, {"type": "tool_use", "id": "t", "input": edit}, stop="tool_use"),
            responses(said(words), {"type": "custom_tool_call", "name": "apply_patch", "input": patch}),
            responses({"type": "function_call", "call_id": "c", "arguments": run}),
            responses({"type": "apply_patch_call", "call_id": "c", "operation": {"path": f"{folder}/f"}}),
            chat({"content": words, "tool_calls": [call(run), call(json.dumps(edit), 1)]}, "tool_calls"),
        ]
        return [form for answer in answers for form in forms(answer)]

    assert [rename(*form) for form in turns(OLD)] == [body for _, _, body in turns(NEW)]


CITED = {"annotations": [{"type": "url_citation", "url_citation": {"start_index": 10, "end_index": 12}}]}
LOGPROBS = {"content": [{"token": "/", "logprob": -0.5}]}


@pytest.mark.parametrize(
    "answer",
    [
        chat({"content": f"{OLD} is"} | CITED),
        chat({"content": OLD}, logprobs=LOGPROBS),
        chat({"content": OLD, "audio": {"data": "AAAA"}}),
        chat({"content": "Hi", "novel": [{"note": OLD}]}),
        chat({"content": "See /work/o"}, "length"),
        (CHAT, None, chat_stream(*({"audio": {"transcript": piece}} for piece in (OLD[:4], OLD[4:])))),
        (CHAT, None, sse("{") + chat_stream({"content": "Hi"})),
        messages(text(OLD[:4]), text(OLD[4:])),
        messages({"type": "server_tool_use", "input": {"query": OLD}}),
        messages(text("Hi") | {"citations": [{"start_char_index": 40}]}),
        responses({"type": "web_search_call", "action": {"query": OLD}}),
        chat({"content": "Hi", "audio": {"data": "AAAA"}}),
        chat({"content": "Hi", "images": [{"image_url": {"url": "data:image/png;base64,AAAA"}}]}),
        responses({"type": "image_generation_call", "result": "AAAA"}),
        responses({"type": "compaction", "encrypted_content": "AAAA"}),
        ("audio/speech", b"ID3\x00", None),
    ],
)
def test_what_cannot_be_rewritten_whole_is_a_miss(answer):
    assert {rename(*form) for form in forms(answer)} == {None}


def test_what_stays_true_is_no_obstacle():
    for make in (
        lambda name: chat({"content": f"{name} is"} | CITED),
        lambda name: chat({"content": name, "annotations": []}, logprobs={"content": [], "refusal": None}),
        lambda name: chat({"content": "Hi"}, logprobs=LOGPROBS),
    ):
        again = [rename(*form, {OLD: "/work/two"}) for form in forms(make(OLD))]
        assert again == [body for _, _, body in forms(make("/work/two"))]
