"""Parses and formats durations, times, dollars and counts for people. Bad input is a ValueError."""

import re
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from storage.records import NANO_PER_USD

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([smhdwSMHDW]?)")
_DOLLARS = re.compile(r"\$?\s*([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# In a query string an unescaped "+" arrives as a space.
_SPACED_OFFSET = re.compile(r"(?<=:[0-9]{2})(\.[0-9]+)? ([0-9]{2}:?[0-9]{2})$")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def is_stale(created_ms: int, now: int, stale_after_s: float) -> bool:
    return (now - created_ms) / 1000 > stale_after_s


def parse_duration_s(text: str) -> float:
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a duration such as 90s, 15m, 24h or 7d")
    if match[2] == "M":
        raise ValueError(
            f"{text!r} is ambiguous: write m for minutes, as in {match[1]}m, or days for months, as in 30d"
        )
    return float(match[1]) * _SECONDS[match[2].lower()]


def format_duration(seconds: float) -> str:
    """Write a duration in the largest unit that fits, rounded down."""
    unit = next((unit for unit in "dhm" if seconds >= _SECONDS[unit]), "s")
    return f"{int(seconds // _SECONDS[unit])}{unit}"


def format_window(seconds: int) -> str:
    """Write a duration in the largest unit that keeps it exact."""
    unit = next(unit for unit in "dhms" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


def parse_moment_ms(text: str, now: int) -> int:
    """Read an ISO 8601 date or time, in UTC unless it says otherwise, or an age."""
    text = text.strip()
    if text.isdigit() and (len(text) in (4, 8) or len(text) > 9):
        raise ValueError(
            f"{text!r} could be a date or an age; write a date as 2026-01-31 and an age as 3600s"
        )
    if _DURATION.fullmatch(text):
        return max(0, now - round(parse_duration_s(text) * 1000))
    try:
        moment = datetime.fromisoformat(_SPACED_OFFSET.sub(r"\1+\2", text.upper()))
    except ValueError:
        raise ValueError(
            f"{text!r} is neither a time such as 2026-01-31T09:00Z nor an age such as 7d"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(milliseconds=1)


def format_moment(timestamp_ms: int) -> str:
    return f"{_EPOCH + timedelta(milliseconds=timestamp_ms):%Y-%m-%dT%H:%M:%SZ}"


def parse_usd(text: str) -> int:
    """Read dollars, such as 1.50 or $2, as nano-dollars."""
    if not (match := _DOLLARS.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is not an amount of dollars, such as 1.50")
    return int(Decimal(match[1]) * NANO_PER_USD)


def usd(nano_usd: int) -> float:
    return nano_usd / NANO_PER_USD


def to_nano_usd(dollars: float) -> int:
    return round(Decimal(repr(dollars)) * NANO_PER_USD)


def format_usd(nano_usd: int) -> str:
    """Write dollars exactly, with no exponent and no trailing zeros."""
    dollars, nanos = divmod(nano_usd, NANO_PER_USD)
    return f"{dollars}.{nanos:09d}".rstrip("0").rstrip(".")


def show_usd(nano_usd: int) -> str:
    """Write dollars for people: cents from a dollar up, and every digit below."""
    if nano_usd >= NANO_PER_USD or nano_usd % (NANO_PER_USD // 100) == 0:
        return f"${Decimal(nano_usd) / NANO_PER_USD:,.2f}"
    return f"${format_usd(nano_usd)}"


def show_cost(nano_usd: int, list_price_nano_usd: int) -> str:
    """Write a cost for people. A list price is marked, and never added to a reported cost."""
    if not list_price_nano_usd:
        return show_usd(nano_usd)
    return f"{show_usd(nano_usd)} and " * bool(nano_usd) + f"{show_usd(list_price_nano_usd)} at list prices"


def show_spend(tokens: int, nano_usd: int, list_price_nano_usd: int) -> str:
    return f"{counted(tokens, 'token')} ({show_cost(nano_usd, list_price_nano_usd)})"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def printable(text: str) -> str:
    """Make someone else's text safe for one line of a terminal or a log."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
