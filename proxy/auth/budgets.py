"""Parses and formats budgets, and makes the ledger filter for a budget's current window."""

import time

from proxy.decision.scope import team_scope
from proxy.util.units import format_window, now_ms, parse_duration_s, parse_usd, show_usd
from storage.months import month_of
from storage.records import CALENDAR_WINDOWS_S, DAY_MS, AccessToken, Budget, CalendarBudget, Filter

_PERIODS = {seconds: name for name, seconds in CALENDAR_WINDOWS_S.items()}


def parse_budget(text: str) -> Budget | None:
    """Read dollars per window, or `none`. Raises ValueError."""
    if text.strip().lower() == "none":
        return None
    dollars, _, window = (part.strip() for part in text.partition("/"))
    if window.lower() in CALENDAR_WINDOWS_S:
        return CalendarBudget(parse_usd(dollars), CALENDAR_WINDOWS_S[window.lower()])
    if window[:1].isdigit() and (window_s := round(parse_duration_s(window))) >= 1:
        return Budget(parse_usd(dollars), window_s)
    raise ValueError(f"{text!r} is not dollars per window, such as 50/30d, 50/month, 10/week or 2/day")


def window_of(budget: Budget) -> str:
    """Return the window as it is written: a period's name, or a duration."""
    return _PERIODS[budget.window_s] if isinstance(budget, CalendarBudget) else format_window(budget.window_s)


def show_budget(budget: Budget | None) -> str:
    return f"{show_usd(budget.nano_usd)}/{window_of(budget)}" if budget else "none"


def window_start_ms(budget: Budget, now: int) -> int:
    """Find where the window starts. Calendar periods are UTC's, and a week starts on Monday."""
    if not isinstance(budget, CalendarBudget):
        return max(0, now - budget.window_s * 1000)
    today, weekday = now - now % DAY_MS, time.gmtime(now // 1000).tm_wday
    return {"day": today, "week": today - weekday * DAY_MS, "month": month_of(now)}[window_of(budget)]


def budget_filter(token: AccessToken) -> Filter:
    """Select the events of a token's team and name: those in its budget's window, or all."""
    since_ms = window_start_ms(token.budget, now_ms()) if token.budget else None
    return Filter(team_scope(token.team), caller=token.name, since_ms=since_ms)
