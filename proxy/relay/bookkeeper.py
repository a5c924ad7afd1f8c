"""Ends every request: commits its event, its entries and its step in a run's log, all together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter

from proxy.cache.cache import Cache
from proxy.cache.records import Answer, new_event
from proxy.decision.credentials import withhold_secrets
from proxy.decision.scope import Caller
from proxy.dialects.billable import route_of
from proxy.errors import RefusalError
from proxy.http.replies import error_body
from proxy.observe.activity import Activity, Report
from proxy.relay.reply import CALLER_LEFT, Reply
from proxy.relay.request import Request
from storage.records import Entry, Event, Step, Usage

CREDENTIAL_ROUTES = re.compile(r"(auth/)?keys(/.*)?")


def _unlogged_result(request: Request, reply: Reply) -> str:
    if reply.refusal:
        return "refused"
    if reply.status == CALLER_LEFT:
        return "abandoned"
    return "miss" if reply.booked else "relayed" if request.sent else "replayed"


@dataclass(slots=True)
class Bookkeeper:
    """Books replies in the store, and reports them to the log and the metrics."""

    cache: Cache
    activity: Activity
    keep_params: bool

    async def finish(self, request: Request, reply: Reply) -> None:
        """Commit what the request got. The end of the reply must not be sent before this returns."""
        event, step = reply.event, None
        entries: Sequence[Entry] = ()
        if event and (answers := reply.answers):
            entries = [answer.entry(event, len(answers), keep_params=self.keep_params) for answer in answers]
            reply.sources = [entry.ref for entry in entries]
        if not (reply.partial or request.finished):
            if request.run:
                if not reply.sources:
                    await request.params()
                step = self._close_step(request, reply, entries)
            request.finished = True
        try:
            if event or step:
                await self.cache.commit(event, entries, step)
        finally:
            if result := reply.result:
                seconds, decision = perf_counter() - request.received, request.decision
                self.activity.note(
                    Report(result, reply.status, seconds, decision, event, reply.reason, reply.failure)
                )

    async def finish_refused(
        self, refusal: RefusalError, method: str, path: str, caller: Caller | None, request: Request | None
    ) -> None:
        """Book a refusal, unless a call has done so. Those on free routes stay out of the log."""
        reply = Reply.of_refusal(refusal, path)
        reply.describe_failure(caller, refusal.headers)
        cause = refusal.message.partition(". ")[0]
        if refusal.status == 412:  # The rest quotes other requests, and would outlive their erasure.
            reply.body = error_body(RefusalError(412, f"{cause}.", metadata=refusal.metadata), path)
        if (request and not request.relayed) or route_of(method, path).billable:
            reply.result, reply.reason = "refused", cause
        if request is None and reply.result:
            self.activity.note(Report(reply.result, reply.status, 0, None, None, cause, reply.failure))
        elif request and not request.finished:
            await self.finish(request, reply)

    def finish_unanswered(self, request: Request) -> None:
        """Book a run's request that ended before it had a reply. Nobody is left to wait for the commit."""
        request.finished = True
        self.cache.commit(None, (), self._close_step(request, Reply(CALLER_LEFT, "", None), ()))

    def _close_step(self, request: Request, reply: Reply, entries: Sequence[Entry]) -> Step:
        """Tell the run what the request got, and make its step."""
        assert request.run is not None
        request.run.finished(request, reply)
        decision, event = request.decision, reply.event or reply.booked
        stamp = event or new_event(decision, Usage())
        return Step(
            stamp.id,
            stamp.timestamp_ms,
            decision.labels,
            decision.signature,
            reply.status,
            request.number,
            decision.sample,
            decision.form,
            reply.result or _unlogged_result(request, reply),
            reply.broken or reply.body is None,
            event,
            tuple(reply.sources),
            tuple(entries) if reply.sources else (self._own_entry(request, reply, stamp),),
            reply.differences if self.keep_params else "",
        )

    def _own_entry(self, request: Request, reply: Reply, stamp: Event) -> Entry:
        """Make the text that a step keeps of a reply which the cache does not hold."""
        body, secrets = reply.body or b"", request.decision.secrets
        if request.relayed or reply.status >= 400:
            team_key = request.upstream.team_key
            secrets += request.controls.credentials + ((team_key.encode(),) if team_key else ())
        if request.relayed and CREDENTIAL_ROUTES.fullmatch(request.decision.labels.route):
            body = b""
        params, body = request.parsed_params, withhold_secrets(body, reply.content_type, secrets)
        answer = Answer(
            request.decision, reply.content_type, body, params or b"", 0, False, stamp.generation_id
        )
        entry = answer.entry(stamp, 1, keep_params=self.keep_params and params is not None)
        entry.miss_id, entry.alias = stamp.id if stamp.outcome else None, None
        return entry
