"""Finds the month of a moment. It is apart from `records`, whose pure users may not import `datetime`."""

from datetime import UTC, datetime

from storage.records import DAY_MS


def month_of(time_ms: int) -> int:
    """Give the first millisecond of a moment's month, in UTC."""
    days_before = datetime.fromtimestamp(time_ms // 1000, UTC).day - 1
    return (time_ms // DAY_MS - days_before) * DAY_MS
