"""Durations, times, dollars and text, as people type and read them."""

import pytest

from proxy.util import units

NOW_MS = 1_769_850_000_000


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("15m", 900), (" 1.5 H\r\n", 5400), ("7d", 604_800), ("0", 0)],
)
def test_a_duration(text, seconds):
    assert units.parse_duration_s(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "1y", "5ms", "1e3", "nan", "inf", "٣s", "9" * 400])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="such as 90s"):
        units.parse_duration_s(text)


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-31T09:00Z",
        " 2026-01-31t09:00:00z\n",
        "2026-01-31 09:00",
        "2026-01-31T10:00+01:00",
        "2026-01-31T10:00:00.000 01:00",
        "0s",
    ],
)
def test_spellings_of_one_moment(text):
    assert units.format_moment(units.parse_moment_ms(text, NOW_MS)) == "2026-01-31T09:00:00Z"


def test_an_age_counts_back_from_now_and_stops_at_1970():
    assert [units.parse_moment_ms(age, NOW_MS) for age in ("90", "9999w")] == [NOW_MS - 90_000, 0]


@pytest.mark.parametrize("text", ["2026", "20260131", "1769850000", "2026-02-30", "01/02/2026", "today", ""])
def test_an_ambiguous_or_impossible_moment_is_refused(text):
    with pytest.raises(ValueError, match="2026-01-31"):
        units.parse_moment_ms(text, NOW_MS)


@pytest.mark.parametrize(
    ("nano_usd", "exact", "shown"),
    [
        (0, "0", "$0.00"),
        (1, "0.000000001", "$0.000000001"),
        (500_000_000, "0.5", "$0.50"),
        (10**10, "10", "$10.00"),
        (1_234_567_000_001, "1234.567000001", "$1,234.57"),
    ],
)
def test_dollars(nano_usd, exact, shown):
    assert (units.format_usd(nano_usd), units.show_usd(nano_usd)) == (exact, shown)


def test_an_age_is_rounded_down_and_a_window_is_exact():
    spans = (0, 90, 3600, 129_600)
    assert [units.format_duration(s) for s in spans] == ["0s", "1m", "1h", "1d"]
    assert [units.format_window(s) for s in spans[1:]] == ["90s", "1h", "36h"]


def test_counts():
    assert [units.counted(n, "miss", "misses") for n in (0, 1, 1200)] == [
        "0 misses",
        "1 miss",
        "1,200 misses",
    ]


def test_control_characters_are_spelt_out_and_other_text_is_kept():
    assert units.printable("é 日本\x1b[2J\r\n\u202e\ud83d") == r"é 日本\x1b[2J\r\n\u202e\ud83d"


@pytest.mark.parametrize("text", ["6M", " 1.5 M\n"])
def test_a_capital_m_could_be_months_or_minutes(text):
    for read in (units.parse_duration_s, lambda text: units.parse_moment_ms(text, NOW_MS)):
        with pytest.raises(ValueError, match=r"ambiguous: write m .* 30d"):
            read(text)
