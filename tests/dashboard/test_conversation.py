import base64
import json

from playwright.async_api import expect

from tests import answers
from tests.client import question
from tests.upstream import STREAM

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
SAMPLES = bytes(4800)
"""A tenth of a second of silence."""


async def show(tab, proxy, reply):
    await tab.page.goto(f"{proxy.origin}/#decision={reply.signature}")
    await expect(tab("#details")).to_contain_text(reply.signature)


async def pictures_load(tab, count):
    await expect(tab("#conversation img")).to_have_count(count)
    await tab("#conversation img").evaluate_all("all => Promise.all(all.map(image => image.decode()))")


async def plays_for(tab, seconds):
    await tab.page.wait_for_function(
        "s => document.querySelector('#conversation audio')?.duration === s", arg=seconds
    )


async def test_every_kind_of_answer_is_readable(proxy, upstream, visit):
    expected = []

    async def ask(route, shown, **fields):
        reply = await proxy.ask(question(input="Hi?", **fields), path=f"/v1/{route}", intent=len(expected))
        expected.append((reply, shown.replace("N", str(len(upstream.calls)))))

    for stream in (False, True):
        await ask("completions", "Answer N", stream=stream)
        for route in ("chat/completions", "responses", "messages"):
            await ask(route, "Answer N", stream=stream)
            tool_call = 'Tool call: weather{ "city": "Answer N" }'
            await ask(route, tool_call, stream=stream, tools=[{"type": "function"}])
    await ask("embeddings", "1 vector of 2 dimensions")
    await ask("rerank", "Document 1, relevance 0.5Tides", documents=["Tides"])
    artifact = {"intent": "plan", "params": {"id": 1}, "artifact": {"steps": 2}, "tokensSpent": 5}
    stored = await proxy.send("POST", "/decisions/store", artifact)

    tab = await visit(proxy)
    for reply, shown in expected:
        await show(tab, proxy, reply)
        await expect(tab(".answer .passage")).to_have_text(shown)
    await tab.page.goto(f"{proxy.origin}/#decision={stored.json['signature']}")
    await expect(tab("#conversation pre")).to_have_text(['{ "id": 1 }', '{ "steps": 2 }'])


async def test_an_agents_messages_keep_the_question_in_sight_and_results_beside_their_calls(proxy, visit):
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    far = {"type": "image", "source": {"type": "url", "url": f"{proxy.origin}/elsewhere.png"}}
    turns = [{"role": "user", "content": [{"type": "text", "text": "Mend the test."}, picture, far]}]
    for n in range(20):
        calls = [
            {"type": "tool_use", "id": f"{n}{tool}", "name": tool, "input": {}} for tool in ("ls", "cat")
        ]
        results = [
            {"type": "tool_result", "tool_use_id": f"{n}cat", "content": f"No file {n}", "is_error": True},
            {
                "type": "tool_result",
                "tool_use_id": f"{n}ls",
                "content": [{"type": "text", "text": f"List {n}"}],
            },
        ]
        thought = {"type": "thinking", "thinking": f"Step {n}", "signature": "s"}
        turns += [{"role": "assistant", "content": [thought, *calls]}, {"role": "user", "content": results}]
    await proxy.ask({"model": "acme/small", "system": "Be brief.", "messages": turns}, path="/v1/messages")
    tab = await visit(proxy)
    await tab.open_request()
    await expect(tab("#decision section").first).to_have_id("conversation")
    await expect(tab(".user .prose")).to_have_text("Mend the test.")
    await expect(tab(".user .prose")).to_be_in_viewport()
    await pictures_load(tab, 1)
    await expect(tab(".user")).to_contain_text("Not fetched")
    assert not tab.calls("/elsewhere.png")
    await expect(tab(".assistant").last.locator("> .passage")).to_have_text(
        ["ReasoningStep 19", "Tool call: ls{}Tool resultList 19", "Tool call: cat{}Tool errorNo file 19"]
    )
    await tab.page.get_by_text("13 steps").click()
    await expect(tab(".call > .failed")).to_have_count(20)


async def test_reasoning_images_sound_and_files_are_shown(start_proxy, upstream, visit):
    proxy = await start_proxy(media=True)
    half = {"audio": {"data": base64.b64encode(SAMPLES[:2399]).decode(), "transcript": "Hm"}}
    rest = {"audio": {"data": base64.b64encode(SAMPLES[2399:]).decode(), "transcript": "m."}}
    deltas = [{"reasoning": "Let me "}, {"reasoning": "draw."}, {"images": [IMAGE]}, half, rest]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    upstream.reply(*answers.events(*chunks, done=False), *answers.chat_stream("Done."), headers=STREAM)
    pdf = {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERg=="}}
    chat = await proxy.ask(question([IMAGE, pdf], stream=True))
    upstream.reply(json.dumps({"data": [{"b64_json": PIXEL}]}).encode())
    drawn = await proxy.ask({"model": "acme/paint", "prompt": "A dot"}, path="/v1/images")
    upstream.reply(SAMPLES * 2, headers={"Content-Type": "audio/pcm"})
    spoken = await proxy.ask({"model": "acme/voice", "input": "Hush"}, path="/v1/audio/speech")
    upstream.reply(b'{"text": "Silence."}')
    sound = {"data": base64.b64encode(SAMPLES).decode(), "format": "pcm16"}
    heard = await proxy.ask({"model": "acme/ear", "input_audio": sound}, path="/v1/audio/transcriptions")

    tab = await visit(proxy)
    await show(tab, proxy, chat)
    await expect(tab(".answer .prose")).to_have_text(["Let me draw.", "Done.", "Hmm."])
    await pictures_load(tab, 2)
    await plays_for(tab, 0.1)
    async with tab.page.expect_download() as started:
        await tab.click("button", "Save (4 bytes)")
    saved = await started.value
    assert (saved.suggested_filename, (await saved.path()).read_bytes()) == ("a.pdf", b"%PDF")

    await show(tab, proxy, drawn)
    await expect(tab(".user .prose")).to_have_text("A dot")
    await pictures_load(tab, 1)
    await show(tab, proxy, spoken)
    await plays_for(tab, 0.2)
    await show(tab, proxy, heard)
    await plays_for(tab, 0.1)
    await expect(tab(".answer .prose")).to_have_text("Silence.")


def blocks(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


SCREEN = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{PIXEL}"}
TEXT = {"type": "text", "text": "Tides turn."}
PARTS = [
    (
        {"input": [{"type": "apply_patch_call", "operation": {"path": "a.py", "diff": "-old\n+new"}}]},
        "Tool call: apply_patch|path: a.py|diff:|  -old|  +new",
    ),
    (
        {
            "input": [
                {"type": "computer_call", "call_id": "c", "action": None, "actions": [{"type": "wait"}]},
                {"type": "computer_call_output", "call_id": "c", "output": SCREEN},
            ]
        },
        'Tool call: computer|[|  {|    "type": "wait"|  }|]|Tool result|Screenshot',
    ),
    (
        {
            "input": [
                {"type": "shell_call_output", "output": [{"stdout": "a\nb", "outcome": {"exit_code": 2}}]}
            ]
        },
        "Tool result|a|b|Exit status 2",
    ),
    ({"input": [{"type": "mcp_approval_response", "approve": False}]}, "Declined the tool call."),
    ({"input": [{"type": "novel_part", "id": "n", "depth": 2}]}, 'Novel part|{|  "depth": 2|}'),
    ({"input": [[5, 6, 7]]}, "3 token ids|5 6 7"),
    ({"messages": [{"role": "tool", "content": '{"file": "one\\ntwo"}'}]}, "Tool result|file:|  one|  two"),
    (
        blocks({"type": "search_result", "title": "Sea", "source": "https://a.test", "content": [TEXT]}),
        "Search result: Sea|https://a.test|Tides turn.",
    ),
    (
        blocks({"type": "document", "title": "Sea", "source": {"type": "content", "content": [TEXT]}}),
        "Document: Sea|Tides turn.",
    ),
    (
        blocks({"type": "text_editor_code_execution_view_result", "file_type": "text", "content": "a\nb"}),
        "a|b",
    ),
    (
        {
            "system_instruction": {"role": "user", "parts": [{"text": "Be brief."}]},
            "contents": [
                {"parts": [{"inline_data": {"mime_type": "text/plain", "data": "SGk_"}}]},
                {
                    "role": "model",
                    "parts": [{"text": "Hm.", "thought": True}, *[{"functionCall": {"name": "f"}}] * 2],
                },
                {"parts": [{"functionResponse": {"name": "f", "response": {"result": n}}} for n in "AB"]},
            ],
        },
        "Be brief.|File|Hi?|Reasoning|Hm.|Tool call: f|{}|Tool result|A|Tool call: f|{}|Tool result|B",
    ),
]
SHOW = """async (request) => {
    const { conversationView } = await import("./dashboard/conversation.js");
    const { h } = await import("./dashboard/dom.js");
    const view = h("div", null, conversationView(request));
    const parts = [...view.querySelectorAll(".passage > :is(p, pre, .prose)")];
    return parts.map((part) => part.textContent).join("\\n");
}"""


async def test_every_standard_part_reads_as_itself_and_an_unknown_one_shows_its_fields(proxy, visit):
    tab = await visit(proxy)

    async def shown(params=None, answer=None):
        return (await tab.page.evaluate(SHOW, {"params": params, "answer": answer})).replace("\n", "|")

    for params, expected in PARTS:
        assert await shown(params) == expected
    parts = [
        {"text": "Ada Lo"},
        {"text": "velace"},
        {"executableCode": {"language": "PYTHON", "code": "f()"}},
    ]
    chunks = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    forms = {
        "application/json": json.dumps(chunks),
        "text/event-stream": b"".join(answers.events(*chunks)).decode(),
    }
    for content_type, body in forms.items():
        answer = {"route": "generateContent", "contentType": content_type, "body": body}
        assert await shown(answer=answer) == "Ada Lovelace|Tool call: python|f()"

    await show(tab, proxy, await proxy.ask(question([TEXT] * 51)))
    await tab.click("button", "Show more (1 left)")
    await expect(tab(".user .passage").last).to_be_focused()
