"""An agent with a date, a temporary folder, ids and timings. It runs two conversations at once, one streamed.

Its tools fail on an id or a path of another run. DAY, TOOK and ROWS in the environment stand for the world.
"""

import datetime
import json
import os
import random
import tempfile
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TODAY = datetime.date.today() + datetime.timedelta(int(os.environ.get("DAY", "0")))


def ask(messages, stream):
    body = json.dumps({"model": "acme/small", "messages": messages, "stream": stream}).encode()
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    with urllib.request.urlopen(request) as reply:
        if not stream:
            return json.load(reply)["choices"][0]["message"]["content"]
        events = [json.loads(line[6:]) for line in reply if line.startswith(b"data: {")]
    return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])


def converse(task):
    jobs = set()

    def start():
        jobs.add(job := str(uuid.uuid4()))
        return json.dumps({"job_id": job, "at": f"{TODAY}T{datetime.datetime.now().time().isoformat()}"})

    def fetch(job):
        jobs.remove(job)
        (path := Path(scratch, f"{task}.csv")).write_text(os.environ.get("ROWS", "3"))
        return f"Saved {path} in {float(os.environ.get('TOOK', '0.5')) + random.random():.3f} s"

    def count(path):
        return f"{Path(path).read_text()} rows"

    def report(path):
        Path(path).write_text("done")
        return "Written."

    system = (
        f"Today is {TODAY.day} {TODAY:%B %Y}. Your project is in {Path.cwd()}.\nTrace: {uuid.uuid4().hex}"
    )
    messages = [{"role": "system", "content": system}, {"role": "user", "content": f"Export the {task}."}]
    with tempfile.TemporaryDirectory(prefix="export-") as scratch:
        while (said := ask(messages, task == "orders")) != "done":
            name, *arguments = said.split(" ", 1)
            result = {"start": start, "fetch": fetch, "count": count, "report": report}[name](*arguments)
            messages.append({"role": "assistant", "content": said})
            messages.append({"role": "tool", "tool_call_id": "1", "content": result})


if __name__ == "__main__":
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(converse, ["orders", "refunds"]))
    except urllib.error.HTTPError as error:
        raise SystemExit(error) from None
