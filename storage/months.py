"""The calendar that totals are grouped by."""

from datetime import UTC, datetime

from storage.records import DAY_MS


def month_of(time_ms: int) -> int:
    """The first millisecond of its month, in UTC."""
    days_before = datetime.fromtimestamp(time_ms // 1000, UTC).day - 1
    return (time_ms // DAY_MS - days_before) * DAY_MS
