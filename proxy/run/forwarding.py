"""`runic run --server`: hands a run's requests on to a team's server, with the run's flags as headers.

The server looks up, books and logs. Only what needs the run's order is done here: numbering repeats, and
finding where a fork begins.
"""

import json
import os
import secrets
from urllib.parse import parse_qsl, quote

from aiohttp import web
from multidict import CIMultiDict

from proxy.decision.decision import Target
from proxy.decision.policy import Reason
from proxy.decision.scope import KEY_HEADERS
from proxy.dialects import DIALECTS, Dialect
from proxy.dialects.jsontext import Json, as_object, as_text, load_object
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.bodies import read_body
from proxy.http.replies import break_off, error_reply
from proxy.http.upstream import BREAKS, UpstreamClient, UpstreamReply
from proxy.limits import MAX_ENTRY_BYTES
from proxy.run.policy import SAMPLE_HEADER, SESSION_HEADER, Ruling, RunOptions, RunPolicy
from proxy.run.receipt import Receipt, choose_earlier
from proxy.server.wiring import Service
from proxy.settings import Settings
from proxy.upstreams import Upstream
from proxy.util.rules import FOLDER
from proxy.util.units import format_usd, printable, to_nano_usd
from storage.records import Outcome, Run, Totals

Credential = tuple[tuple[str, str], ...]


class Forwarder:
    """Handles a run's requests in the place of its own proxy, which it uses only to read them."""

    def __init__(self, url: str, run: Run, options: RunOptions, settings: Settings, service: Service) -> None:
        self.policy = RunPolicy(options, run.name)
        self.receipt = Receipt(run.name)
        self._server = Upstream("server", url)
        self._client = UpstreamClient()
        self._settings = settings
        self._service = service
        self._own_id = secrets.token_hex(16)
        self._credentials: dict[Credential, None] = {}
        """The server keeps the calls of each key as a run of their own."""
        self._run_headers = {"X-Runic-Run": quote(run.name), "X-Runic-Run-Id": self._own_id}
        if options.budget_nano_usd is not None:
            self._run_headers["X-Runic-Run-Budget"] = format_usd(options.budget_nano_usd)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        ruling, failed = None, True
        try:
            body = await read_body(request, self._service.admission)
            path, _, query = request.raw_path.partition("?")
            sent = headers.to_upstream(request.headers, None)
            sent.extend(pair for pair in request.headers.items() if pair[0].lower().startswith("x-runic-"))
            sent.popall("Content-Length", None)
            sent.popall("Content-Encoding", None)
            if located := self._service.app.locate(path):
                ruling = await self._rule_on(request, body, query, *located)
                self._add_flags(sent, ruling, query)
            reply = await self._client.send(self._server, request.method, path[1:], query, sent, body or None)
            response, end, failed = await self._relay(request, reply, ruling)
        except RefusalError as refusal:
            return error_reply(refusal, request.path)
        finally:
            if ruling:
                self.policy.end(ruling, failed=failed)
        if end:  # Only now can the caller retry, and a failed call's number is free again.
            await response.write(end)
        return response

    async def _rule_on(
        self,
        request: web.BaseRequest,
        body: bytes,
        query: str,
        upstream: Upstream,
        path: str,
        dialect: Dialect | None,
    ) -> Ruling | None:
        if dialect is None or request.method != "POST":
            return None
        memo = self._service.app.memo
        parsed = memo.headers(request, upstream)
        target = Target(upstream.url, dialect, query, parsed.content_type, path, upstream.name)
        decision, plan, _ = await memo.decide(parsed, body, target, parsed.credential.caller)
        return self.policy.begin(decision, plan, request.headers)

    def _add_flags(self, sent: CIMultiDict[str], ruling: Ruling | None, query: str) -> None:
        settings = self._settings
        named = [(name, sent[name]) for name in ("Authorization", *KEY_HEADERS) if name in sent]
        in_query = [("x-api-key", value) for name, value in parse_qsl(query) if name == "key"]
        self._credentials[tuple(named or in_query)] = None
        sent.update(self._run_headers)
        if settings.offline:
            sent.add("Cache-Control", "only-if-cached")
        if ruling is None:
            return
        decision, plan, _ = ruling
        sent[SESSION_HEADER] = quote(decision.labels.session)
        sent[SAMPLE_HEADER] = str(decision.sample if decision.repeat is None else decision.repeat)
        if plan.skip is Reason.REFRESH:
            sent[headers.CACHE] = "refresh"
        elif plan.skip is Reason.NO_INTENT:
            sent[headers.CACHE] = "off"
        for name, value in (
            (headers.CACHE, settings.media and "on"),
            ("X-Runic-Usage", settings.zero_hit_usage and "zero"),
            ("X-Runic-Embeddings", settings.per_input and "per-input"),
        ):
            if value:
                sent.setdefault(name, value)
        for kind in ("ignore", "mask", "rename"):
            sent.extend((f"X-Runic-{kind.title()}", rule) for rule in getattr(settings.rules, kind))
        if FOLDER in settings.rules.rename:
            sent.extend(("X-Runic-Folder", quote(os.fsencode(folder))) for folder in settings.folders)

    async def _relay(
        self, request: web.BaseRequest, reply: UpstreamReply, ruling: Ruling | None
    ) -> tuple[web.StreamResponse, bytes, bool]:
        """Pass a reply on but for its end. Return that end, and whether the call failed."""
        passed = headers.to_caller(reply.headers)
        passed.extend((name, reply.headers[name]) for name in headers.RESULT_HEADERS if name in reply.headers)
        response = web.StreamResponse(status=reply.status, headers=passed)
        is_hit = passed.get(headers.CACHE) == "hit" and headers.COALESCED not in passed
        self.receipt.hits_under_rules += is_hit and (headers.MASKED in passed or headers.RENAMED in passed)
        reader, held, written = None, bytearray(), 0
        if ruling and reply.ok and not is_hit:
            reader = DIALECTS[ruling.decision.labels.route].reader(passed.get("Content-Type", ""))
        try:
            await response.prepare(request)
            while chunk := await reply.read():
                held += chunk
                free = reader.feed(chunk) - written if reader else len(held) if reply.ok else 0
                if free:
                    await response.write(bytes(held[:free]))
                del held[:free]
                written += free
                if reader and written > MAX_ENTRY_BYTES:
                    reader.overflow()
        except BREAKS:
            break_off(request)
            return response, b"", True
        finally:
            reply.release()
        if not reply.ok:
            self._note_refusal(reply.status, bytes(held))
        if ruling and reader:
            decision = ruling.decision
            verdict = reader.finish(decision.traits, limit_in_signature=decision.limit_in_signature)
            return response, bytes(held), verdict.outcome is not Outcome.STORED
        return response, bytes(held), not reply.ok

    def _note_refusal(self, status: int, body: bytes) -> None:
        message = _message_of(body)
        if status == 412:
            self.receipt.unanswered[message] += 1
        self.receipt.over_budget |= status == 402 and message.startswith("This run")

    async def finish(self, run: Run) -> list[str]:
        """Tell the server how the run ended, and fill in the receipt from its books. Return any troubles."""
        ending = {"command": run.command, "exitStatus": run.exit_status, "options": json.loads(run.options)}
        troubles = []
        for credential in self._credentials:
            try:
                kept = await self._ask(credential, "PUT", f"runs/{self._own_id}", json.dumps(ending).encode())
                self.receipt.totals += _totals_of(kept)
                if self.receipt.may_have_parted and not self.receipt.diff:
                    self.receipt.diff = await self._diff(credential, kept)
            except RefusalError as refusal:
                troubles.append(f"the server's account of this run is missing: {printable(refusal.message)}")
        return list(dict.fromkeys(troubles))

    async def aclose(self) -> None:
        await self._client.close()

    async def _diff(self, credential: Credential, run: Json) -> Json | None:
        newest = (await self._ask(credential, "GET", "runs"))["runs"]
        same = [each for each in newest if each["command"] == run["command"] and each["id"] != run["id"]]
        if earlier := choose_earlier(same):
            return await self._ask(credential, "GET", f"runs/{earlier['id']}/diff/{run['id']}?limit=1")
        return None

    async def _ask(self, credential: Credential, method: str, target: str, body: bytes | None = None) -> Json:
        path, _, query = target.partition("?")
        with await self._client.send(
            self._server, method, path, query, CIMultiDict(credential), body
        ) as reply:
            answer = await reply.peek(MAX_ENTRY_BYTES)
        if reply.ok and (found := load_object(answer)):
            return found
        raise RefusalError(reply.status, _message_of(answer) or f"It answered {reply.status}. Is it Runic?")


def _message_of(body: bytes) -> str:
    return as_text(as_object(as_object(load_object(body)).get("error")).get("message"))


def _totals_of(run: Json) -> Totals:
    return Totals(
        hits=run["hits"],
        misses=run["misses"],
        tokens_spent=run["totalSpent"],
        tokens_saved=run["totalSaved"],
        spent_nano_usd=to_nano_usd(run["costSpentUsd"]),
        saved_nano_usd=to_nano_usd(run["costSavedUsd"]),
        list_price_spent_nano_usd=to_nano_usd(run["listPriceSpentUsd"]),
        list_price_saved_nano_usd=to_nano_usd(run["listPriceSavedUsd"]),
        unknown_usage=run["unknownUsage"],
        unknown_cost=run["unknownCost"],
    )
