"""`runic run --server`: hands a run's requests on to a team's server, with the run's flags as headers.

The server looks up, books and logs. Only what needs the run's order is done here: numbering repeats,
finding where a fork begins, and sharing one budget among the run's keys.
"""

import contextlib
import json
import os
from urllib.parse import quote, unquote

from aiohttp import web
from multidict import CIMultiDict

from proxy.billing.cost_client import Credentials, pick_key_headers
from proxy.decision.policy import Plan, Reason
from proxy.decision.scope import KEY_PARAMETERS
from proxy.dialects import DIALECTS
from proxy.dialects.billable import route_of
from proxy.dialects.jsontext import Json
from proxy.errors import RefusalError
from proxy.http import headers
from proxy.http.bodies import read_body
from proxy.http.replies import break_off, error_reply
from proxy.http.upstream import BREAKS, UpstreamReply
from proxy.limits import MAX_ENTRY_BYTES
from proxy.relay.memo import Destination
from proxy.relay.relayed import identify
from proxy.reports.fields import totals_from_json
from proxy.run.policy import SAMPLE_HEADER, SESSION_HEADER, RunCall, RunPolicy
from proxy.run.receipt import Receipt, choose_earlier
from proxy.run.routing import Router
from proxy.run.split_account import SplitAccount
from proxy.run.team_server import TeamServer, message_of
from proxy.server.wiring import Service
from proxy.util.rules import FOLDER
from proxy.util.units import format_usd
from storage.records import Outcome, Run, Spent


class Forwarder:
    """Handles a run's requests in the place of its own proxy, which it uses only to read them."""

    def __init__(
        self, url: str, run: Run, policy: RunPolicy, receipt: Receipt, router: Router, service: Service
    ) -> None:
        self._server = TeamServer(url)
        self.aclose = self._server.aclose
        self._run = run
        self._policy = policy
        self._receipt = receipt
        self._router = router
        self._service = service
        self._keys: dict[Credentials, None] = {}
        """In the order of their first use. The server keeps each key's calls as a run of their own."""
        budget = policy.options.budget_nano_usd
        self._budget = None if budget is None else SplitAccount(budget, self._ask_spent)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        request, call, failed = self._router.restore_keys(request), None, True
        try:
            body, credential = await read_body(request, self._service.admission), _credential_of(request)
            sent = headers.upstream_headers(request.headers)
            sent.extend(pair for pair in request.headers.items() if pair[0].lower().startswith("x-runic-"))
            sent.popall("Content-Length", None)
            sent.popall("Content-Encoding", None)
            sent.update({"X-Runic-Run": quote(self._run.name), "X-Runic-Run-Id": self._run.id})
            if session := self._policy.choose_session(unquote(sent.get(SESSION_HEADER, ""))):
                sent[SESSION_HEADER] = quote(session)  # For all that is no model call, such as an artifact.
            if located := self._service.app.locate(request.raw_path.partition("?")[0]):
                call = await self._begin_call(request, body, located)
                self._add_flags(sent, call)
                self._keys[credential] = None
            async with contextlib.AsyncExitStack() as turn:
                refusal = None
                if call and (budget := self._budget):
                    refusal = await turn.enter_async_context(budget.turn_of(credential, call.decision.labels))
                    # With nothing to spend, the server still serves a hit.
                    sent["X-Runic-Run-Budget"] = format_usd(0 if refusal else budget.nano_usd)
                reply = await self._server.send(request.method, request.raw_path[1:], sent, body or None)
                if refusal and reply.status == 402:
                    reply.release()
                    self._receipt.over_budget = True
                    raise refusal
                response, end, failed = await self._relay(request, reply, call)
        except RefusalError as error:
            return error_reply(error, request.path)
        finally:
            if call:
                self._policy.end(call, failed=failed)
        if end:  # Only now can the caller retry, and a failed call's number is free again.
            await response.write(end)
        return response

    async def _begin_call(
        self, request: web.BaseRequest, body: bytes, destination: Destination
    ) -> RunCall | None:
        if not route_of(request.method, destination.path).billable:
            return None
        memo = self._service.app.memo
        parsed = memo.headers(request, destination)
        if destination.dialect:
            decision, plan, _ = await memo.decide(parsed, body, parsed.credential.caller)
        else:
            relayed, target = await identify(request.method, parsed.target, b"", None)
            decision, _ = relayed.decide(target, parsed.controls, parsed.credential.caller)
            plan = Plan(Reason.RELAYED)
        return self._policy.begin(decision, plan, request.headers)

    def _add_flags(self, sent: CIMultiDict[str], call: RunCall | None) -> None:
        settings = self._router.settings
        if settings.offline:
            sent.add("Cache-Control", "only-if-cached")
        if call is None:
            return
        decision, plan, _ = call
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
        self, request: web.BaseRequest, reply: UpstreamReply, call: RunCall | None
    ) -> tuple[web.StreamResponse, bytes, bool]:
        """Pass a reply on but for its end. Return that end, and whether the call failed."""
        passed = headers.caller_headers(reply.headers)
        passed.extend((name, reply.headers[name]) for name in headers.RESULT_HEADERS if name in reply.headers)
        response = web.StreamResponse(status=reply.status, headers=passed)
        is_hit = passed.get(headers.CACHE) == "hit" and headers.COALESCED not in passed
        self._receipt.hits_under_rules += is_hit and (headers.MASKED in passed or headers.RENAMED in passed)
        reader, held, written = None, bytearray(), 0
        if call and reply.ok and not is_hit and (dialect := DIALECTS.get(call.decision.labels.route)):
            reader = dialect.reader(passed.get("Content-Type", ""))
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
        if call and reader:
            decision = call.decision
            verdict = reader.finish(decision.traits, limit_in_signature=decision.limit_in_signature)
            return response, bytes(held), verdict.outcome is not Outcome.STORED
        return response, bytes(held), not reply.ok

    def _note_refusal(self, status: int, body: bytes) -> None:
        message = message_of(body)
        if status == 412:
            self._receipt.unanswered[message] += 1
        self._receipt.over_budget |= status == 402 and message.startswith("This run")

    async def _ask_spent(self, credential: Credentials) -> Spent:
        return Spent.of(totals_from_json(await self._save(credential, self._run)))

    async def _save(self, credential: Credentials, run: Run) -> Json:
        """Give the server the run's command line and status, and get its totals for this key."""
        body = {"command": run.command, "exitStatus": run.exit_status, "options": json.loads(run.options)}
        return await self._server.ask(credential, "PUT", f"runs/{run.id}", json.dumps(body).encode())

    async def finish(self, run: Run) -> list[str]:
        """Tell the server how the run ended, and fill in the receipt from its ledger. Return any troubles."""
        troubles = []
        for credential in self._keys:
            try:
                kept = await self._save(credential, run)
                self._receipt.totals += totals_from_json(kept)
                if self._receipt.may_have_parted and not self._receipt.diff:
                    self._receipt.diff = await self._diff(credential, kept)
            except RefusalError as refusal:
                troubles.append(f"the server's account of this run is missing: {refusal.message}")
        return list(dict.fromkeys(troubles))

    async def _diff(self, credential: Credentials, run: Json) -> Json | None:
        newest = (await self._server.ask(credential, "GET", "runs"))["runs"]
        same = [each for each in newest if each["command"] == run["command"] and each["id"] != run["id"]]
        if earlier := choose_earlier(run, same):
            return await self._server.ask(credential, "GET", f"runs/{earlier['id']}/diff/{run['id']}?limit=1")
        return None


def _credential_of(request: web.BaseRequest) -> Credentials:
    """Return the headers that open the server's routes with the request's key."""
    in_query = [("x-api-key", key) for name, key in request.query.items() if name in KEY_PARAMETERS]
    return pick_key_headers(request.headers) or tuple(in_query)
