"""The one place where every request ends: its event, its entries and its step are committed together."""

from time import perf_counter

from proxy.cache.cache import Cache
from proxy.decision.scope import Caller
from proxy.dialects.billable import route_of
from proxy.errors import RefusalError
from proxy.observe.activity import Activity, Report
from proxy.relay.reply import CALLER_LEFT, Reply
from proxy.relay.request import Request


class Bookkeeper:
    """Books replies in the store, and reports them to the log and the metrics."""

    def __init__(self, cache: Cache, activity: Activity) -> None:
        self._cache = cache
        self._activity = activity

    async def finish(self, request: Request, reply: Reply) -> None:
        """Commit what the request got. The end of the reply must not be sent before this returns."""
        if not (reply.partial or request.finished):
            self._close(request, reply)
        try:
            if reply.event:
                await self._cache.commit(reply.event, reply.answers)
        finally:
            if result := reply.result:
                seconds, decision = perf_counter() - request.received, request.decision
                self._activity.note(
                    Report(result, reply.status, seconds, decision, reply.event, reply.reason, reply.failure)
                )

    async def finish_refused(
        self, refusal: RefusalError, method: str, path: str, caller: Caller | None, request: Request | None
    ) -> None:
        """Book a refusal, unless a call has done so. Those on free routes stay out of the log."""
        reply = Reply.refusing(refusal, path)
        reply.describe_failure(caller, refusal.headers)
        if route_of(method, path).billable:
            reply.result, reply.reason = "refused", refusal.message.partition(". ")[0]
        if request is None and reply.result:
            self._activity.note(
                Report(reply.result, reply.status, 0, None, None, reply.reason, reply.failure)
            )
        elif request and not request.finished:
            await self.finish(request, reply)

    def note_caller_left(self, request: Request) -> None:
        """Close a request that ended before any reply to it was booked."""
        self._close(request, Reply(CALLER_LEFT, "", None))

    def _close(self, request: Request, reply: Reply) -> None:
        request.finished = True
        if request.run:
            request.run.finished(request, reply)
