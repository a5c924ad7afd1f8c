"""An upstream that serves every billable route, and keeps its own invoice.

The words in a request's `X-Fate` header say what becomes of its call:

- `refused`: status 429, and no charge. `error`: an error inside a 200. `silent`: no cost is shown.
- `stalled`: the reply stops after its start. `broken`: the connection then breaks.
- `byok`: most of the cost is at the caller's own provider. `late`: /generation has no record until `publish`.
- `missing`: it has none until `publish(missing=True)`. `slow`: a job runs until `publish`.
"""

import asyncio
import json
import random
from dataclasses import dataclass

from tests import answers
from tests.upstream import RESET, STREAM, FakeUpstream

STREAMED = ("chat/completions", "completions", "responses", "messages", "cursor/chat/completions", "images")
MEDIA = ("images", "audio/speech", "audio/transcriptions")
DECISIONS = ("systemone", "api/alpha/decisions", "api/alpha/extractions")
JOBS = ("videos", "images/jobs", "audio/speech/jobs", "batches", "api/beta/batches")
ROUTES = (*answers.ROUTES, "cursor/chat/completions", *MEDIA, *DECISIONS, *JOBS)
POLLS_UNTIL_DONE = 2
AUDIO = b"\xff\xfb\x90\x00"

_USUAL_COST = json.dumps({"cost": answers.COST})[1:-1].encode()
_NOT_FOUND = [b'{"error":{"code":404,"message":"Not found"}}'], 404, {}, None


def path_of(route):
    return f"/{route}" if route.startswith("api/") else f"/api/v1/{route}"


def nano(usd):
    return round(usd * 10**9)


@dataclass
class Charge:
    id: str
    key: str
    route: str
    fate: set[str]
    own_nano_usd: int
    byok_nano_usd: int
    polls: int = 0

    @property
    def nano_usd(self):
        return self.own_nano_usd + self.byok_nano_usd

    @property
    def running(self):
        return self.route in JOBS and ("slow" in self.fate or self.polls < POLLS_UNTIL_DONE)

    @property
    def on_record(self):
        """A batch has a record for each of its results, and none of its own."""
        return not (self.fate & {"late", "missing"} or self.running or "batches" in self.route)

    @property
    def knowable(self):
        """Whether its reply, a poll or its record shows its cost."""
        untold = self.fate & {"error", "silent", "stalled", "broken"} or self.route == "audio/speech"
        return self.on_record or not (untold or self.running)

    def costs(self):
        # Without BYOK the provider's cost is given too, and is already inside the first.
        at_provider = self.byok_nano_usd or self.own_nano_usd
        return self.own_nano_usd / 10**9, {"upstream_inference_cost": at_provider / 10**9}

    def priced(self, text):
        """An answer of `tests.answers`, with this charge's id and cost."""
        own, details = self.costs()
        cost = {"cost": own, "is_byok": "byok" in self.fate, "cost_details": details}
        shown = json.dumps({"cost": None} if "silent" in self.fate else cost)[1:-1].encode()
        return text.replace(_USUAL_COST, shown).replace(b'"gen-1"', b'"%b"' % self.id.encode())

    def job(self):
        job = {"id": self.id, "status": "in_progress" if self.running else "completed"}
        job["polling_url"] = f"https://upstream.invalid{path_of(self.route)}/{self.id}"
        return self.priced(json.dumps(job | ({} if self.running else {"usage": answers.usage()})).encode())


def _answer(route, text, stream):
    """A list of frames for a stream, else the body."""
    usage = {"input_tokens": answers.TOKENS - 1, "output_tokens": 1, "cost": answers.COST}
    image = {"b64_json": text.encode().hex(), "created": 1}
    if route == "images" and stream:
        partial = image | {"type": "image_generation.partial_image", "partial_image_index": 0}
        return answers.events(
            partial, image | {"type": "image_generation.completed", "usage": answers.usage()}
        )
    if route == "images":
        return json.dumps({"created": 1, "data": [image], "usage": answers.usage()}).encode()
    if route == "audio/speech":
        return AUDIO + text.encode()
    if route == "audio/transcriptions" or route in DECISIONS:
        return json.dumps({"text": text, "usage": usage}).encode()
    return answers.good(route.removeprefix("cursor/"), text, stream=stream)


class BillingUpstream(FakeUpstream):
    def __init__(self):
        super().__init__()
        self.charges = {}
        self._random = random.Random(13)

    def total(self, key=None):
        return sum(charge.nano_usd for charge in self.charges.values() if key in (None, charge.key))

    def publish(self, *, missing=False):
        """Time passes: late records appear, and every job ends."""
        for charge in self.charges.values():
            charge.fate -= {"late", "slow", "missing"} if missing else {"late", "slow"}
            charge.polls += POLLS_UNTIL_DONE

    def inquiries(self):
        return [call for call in self.calls if call.target.startswith("/api/v1/generation")]

    def fate_of(self, request, asked):
        return set(request.headers.get("X-Fate", "").split())

    def _unscripted(self, request, call):
        route = request.path.removeprefix("/api/v1").removeprefix("/")
        key = request.headers.get("Authorization", "").removeprefix("Bearer ") or request.headers.get(
            "x-api-key"
        )
        if not key or key.startswith("sk-revoked"):
            return [b'{"error":{"code":401,"message":"No such key"}}'], 401, {}, None
        if request.method == "POST" and route in ROUTES:
            asked = json.loads(call.body) if call.body.startswith(b"{") else {}
            return self._bill(route, key, self.fate_of(request, asked), asked.get("stream"))
        if route == "key":
            return [json.dumps({"data": self._counts(key)}).encode()], 200, {}, None
        charge = self.charges.get(request.query.get("id") or route.rpartition("/")[2])
        if charge is None or charge.key != key:
            return _NOT_FOUND
        if route == "generation":
            return self._record(charge)
        charge.polls += 1
        return [charge.job()], 200, {}, None

    def _bill(self, route, key, fate, stream):
        if "refused" in fate:
            return [b'{"error":{"code":429,"message":"Slow down"}}'], 429, {}, None
        number, amount = len(self.charges) + 1, self._random.randrange(1, 10**6)
        name = f"batch_{number}" if "batches" in route else f"gen-{number}"
        charge = Charge(name, key, route, fate, amount, 19 * amount if "byok" in fate else 0)
        self.charges[name] = charge
        headers = {"X-Generation-Id": "" if route in JOBS else name}
        if route in JOBS:
            return [charge.job()], 202, headers, None
        answer = _answer(route, f"Answer {number}", stream)
        if isinstance(answer, list):
            steps, headers = [charge.priced(frame) for frame in answer], headers | STREAM
        else:
            steps = [b" ", charge.priced(answer)]
        if route == "audio/speech":
            steps, headers = [AUDIO, answer], headers | {"Content-Type": "audio/mpeg"}
        if "error" in fate:
            error = {"error": {"code": 502, "message": "The provider failed"}}
            steps = answers.events(error) if isinstance(answer, list) else [json.dumps(error).encode()]
        elif fate & {"stalled", "broken"}:
            start = steps[0] if len(steps) > 2 or not isinstance(answer, list) else b": working\n\n"
            steps = [start, RESET if "broken" in fate else asyncio.Event()]
        return steps, 200, headers, None

    def _record(self, charge):
        if not charge.on_record:
            return _NOT_FOUND
        own, details = charge.costs()
        record = {"id": charge.id, "total_cost": own, "is_byok": "byok" in charge.fate} | details
        record |= {"native_tokens_prompt": answers.TOKENS - 1, "native_tokens_completion": 1}
        return [json.dumps({"data": record}).encode()], 200, {}, None

    def _counts(self, key):
        byok = sum(charge.byok_nano_usd for charge in self.charges.values() if charge.key == key)
        amounts = {"usage": (self.total(key) - byok) / 10**9, "byok_usage": byok / 10**9}
        return {name + span: usd for name, usd in amounts.items() for span in ("", "_daily", "_monthly")}
