"""Decides whether a request may use stored answers, and whether it may call the upstream."""

from enum import StrEnum

from msgspec import Struct

from proxy.decision.controls import Controls, Mode
from proxy.dialects import RequestTraits


class Reason(StrEnum):
    """Why a request was not a hit."""

    NEW = "new"
    REFRESH = "refresh"
    TOO_OLD = "too-old"
    OFF = "off"
    NO_INTENT = "no-intent"
    SIDE_EFFECTS = "side-effects"
    MEDIA = "media"
    RELAYED = "relayed"
    NAMES = "names"
    """An answer matches under the rules, but may depend on the names or masked text that differ."""

    @property
    def bypasses(self) -> bool:
        return self in _BYPASSES

    @property
    def replaces(self) -> bool:
        """Whether a good answer takes the place of what is stored."""
        return self in _REPLACEMENTS

    @property
    def result(self) -> str:
        """The word for such a request in the header, the log and the metrics."""
        return "bypass" if self in _BYPASSES else "miss"


_BYPASSES = frozenset({Reason.OFF, Reason.NO_INTENT, Reason.SIDE_EFFECTS, Reason.MEDIA, Reason.RELAYED})
_REPLACEMENTS = frozenset({Reason.REFRESH, Reason.TOO_OLD})


class Ban(StrEnum):
    """Why the upstream may not be called, in the words of the refusal."""

    OFFLINE = "Runic is offline"
    CACHE_ONLY = "the request asks for the cache only"


class Plan(Struct, frozen=True):
    """How one request may use the cache and the upstream."""

    skip: Reason | None = None
    """Why stored answers are passed over. None: they are looked up."""
    ban: Ban | None = None
    max_age_ms: int | None = None
    zero_usage: bool = False


def find_ban(controls: Controls, *, offline: bool) -> Ban | None:
    """Return why a request may not call the upstream, on any route, or None if it may."""
    if offline:
        return Ban.OFFLINE
    return Ban.CACHE_ONLY if controls.cache_only else None


def plan_for(traits: RequestTraits, controls: Controls, *, offline: bool, require_intent: bool) -> Plan:
    ban, skip = find_ban(controls, offline=offline), None
    if controls.mode is Mode.OFF:
        skip = Reason.OFF
    elif controls.intent is None and require_intent:
        skip = Reason.NO_INTENT
    elif traits.side_effects:
        skip = Reason.SIDE_EFFECTS
    elif controls.mode is Mode.REFRESH and ban is None:
        skip = Reason.REFRESH
    return Plan(skip, ban, controls.max_age_ms, controls.zero_usage)
