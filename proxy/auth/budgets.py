"""What a budget is: how it is written, when its window starts, and what has been spent in it."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from proxy.decision.scope import team_scope
from proxy.util.units import format_window, now_ms, parse_duration_s, show_usd
from storage.interfaces import Ledger
from storage.records import (
    CALENDAR_WINDOWS_S,
    NANO_PER_USD,
    AccessToken,
    Budget,
    CalendarBudget,
    Filter,
    Spent,
)

_WRITTEN = re.compile(r"\s*\$?\s*([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})\s*/(.+)", re.DOTALL)
_PERIODS = {seconds: name for name, seconds in CALENDAR_WINDOWS_S.items()}


def parse_budget(text: str) -> Budget | None:
    """Dollars per window, or `none`. Raises ValueError."""
    if text.strip().lower() == "none":
        return None
    if match := _WRITTEN.fullmatch(text):
        nano_usd, window = int(Decimal(match[1]) * NANO_PER_USD), match[2].strip()
        if window.lower() in CALENDAR_WINDOWS_S:
            return CalendarBudget(nano_usd, CALENDAR_WINDOWS_S[window.lower()])
        if window[:1].isdigit() and (window_s := round(parse_duration_s(window))) >= 1:
            return Budget(nano_usd, window_s)
    raise ValueError(f"{text!r} is not dollars per window, such as 50/30d, 50/month, 10/week or 2/day")


def window_of(budget: Budget) -> str:
    """As it is written: a period's name, or a duration."""
    return _PERIODS[budget.window_s] if isinstance(budget, CalendarBudget) else format_window(budget.window_s)


def show_budget(budget: Budget | None) -> str:
    return f"{show_usd(budget.nano_usd)}/{window_of(budget)}" if budget else "none"


def window_start_ms(budget: Budget, now: int) -> int:
    """Calendar periods are UTC's, and a week starts on Monday."""
    if not isinstance(budget, CalendarBudget):
        return max(0, now - budget.window_s * 1000)
    today = datetime.fromtimestamp(now // 1000, UTC).replace(hour=0, minute=0, second=0)
    days_back = {"day": 0, "week": today.weekday(), "month": today.day - 1}[window_of(budget)]
    return round((today - timedelta(days=days_back)).timestamp()) * 1000


def counted_against(token: AccessToken) -> Filter:
    """Its events in its budget's window, or ever. A new token with an old name carries on from the old."""
    since_ms = window_start_ms(token.budget, now_ms()) if token.budget else None
    return Filter(team_scope(token.team), caller=token.name, since_ms=since_ms)


async def spent_by(ledger: Ledger, token: AccessToken) -> Spent:
    return await ledger.spent(team_scope(token.team), token.name, counted_against(token).since_ms)
