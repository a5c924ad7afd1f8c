"""A line of the result: figures, held against a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import median
from typing import NamedTuple

from benchmarks.throughput.traffic import KB, MB


class Verdict(StrEnum):
    MET = "met"
    MISSED = "MISSED"
    SKIPPED = "skipped"
    FAILED = "FAILED"


class Target(NamedTuple):
    relation: str
    bound: float
    unit: str = "×"

    def judge(self, value: float) -> Verdict:
        holds = {
            "at least": value >= self.bound,
            "above": value > self.bound,
            "at most": value <= self.bound,
            "under": value < self.bound,
        }
        return Verdict.MET if holds[self.relation] else Verdict.MISSED

    def __str__(self) -> str:
        return f"{self.relation} {self.bound:g} {self.unit}"


@dataclass(frozen=True)
class Row:
    measure: str
    figures: str
    ratio: str
    target: str
    verdict: Verdict


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1000)} ms"


def size(count: float) -> str:
    unit, name = next(
        pair for pair in ((1000 * MB, "GB"), (MB, "MB"), (KB, "KB"), (0, "")) if count >= pair[0]
    )
    return f"{count / unit:.3g} {name}" if unit else f"{count:.0f} bytes"


def ratio_row(
    measure: str, figures: str, over: Sequence[float], under: Sequence[float], target: Target
) -> Row:
    """Judged by the median of the rounds' own ratios, which drift in the machine's speed cancels out of."""
    ratios = [a / b for a, b in zip(over, under, strict=True)]
    spread = f" ({number(min(ratios))}–{number(max(ratios))})" if len(ratios) > 1 else ""
    return Row(measure, figures, number(median(ratios)) + spread, str(target), target.judge(median(ratios)))


def amount_row(measure: str, figures: str, amount: float, target: Target) -> Row:
    return Row(measure, figures, "", str(target), target.judge(amount))
