"""The flags that are offered, each with what it would have saved and what it would cost."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from proxy.util.rules import Rules
from proxy.util.units import usd
from storage.records import Entry

IGNORE, PRESET = "--ignore", "--preset"


class Option(NamedTuple):
    """One option of `runic serve` and `runic run`."""

    name: str
    value: str
    what: str = ""
    """What it hides, in words."""
    rules: Rules = Rules()
    marks: frozenset[str] = frozenset()
    """The pointers and patterns by which it shows in an entry, and in the settings."""


PER_INPUT = Option(
    "--embeddings", "per-input", "which inputs each batch held", marks=frozenset({"per-input"})
)


def ignoring(pointer: str) -> Option:
    return Option(IGNORE, pointer, pointer, Rules(ignore=(pointer,)), frozenset({pointer}))


def _presets(options: Sequence[Option]) -> str:
    return ",".join(sorted(option.value for option in options if option.name == PRESET))


def flag_of(options: Sequence[Option]) -> str:
    """For a shell. The presets share one flag."""
    others = [word for option in options if option.name != PRESET for word in option[:2]]
    return shlex.join([PRESET, presets, *others] if (presets := _presets(options)) else others)


class Spend(NamedTuple):
    """What some misses cost."""

    misses: int = 0
    tokens: int = 0
    cost_nano_usd: int = 0

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Spend":
        """The entries that one call made count once."""
        paid = {entry.miss_id or id(entry): entry.usage for entry in entries}.values()
        return cls(len(paid), sum(usage.tokens for usage in paid), sum(usage.cost_nano_usd for usage in paid))

    def json(
        self, misses: str = "misses", tokens: str = "tokensSpent", cost: str = "costUsd"
    ) -> dict[str, Any]:
        return {misses: self.misses, tokens: self.tokens, cost: usd(self.cost_nano_usd)}


@dataclass
class Tip:
    """Options that would have turned some misses into hits."""

    options: tuple[Option, ...]
    missed: list[Entry] = field(default_factory=list)
    following: list[Entry] = field(default_factory=list)
    """The later turns of the conversations that parted at those misses."""
    invalidated: Spend = field(default_factory=Spend)
    """The entries that have had hits, and that would have to be paid for again."""
    invalidated_hits: int = 0

    @property
    def flag(self) -> str:
        return flag_of(self.options)

    @property
    def rank(self) -> tuple[int, int, int, str]:
        """Dearest first."""
        spend = Spend.of(self.missed + self.following)
        return -spend.cost_nano_usd, -spend.tokens, -spend.misses, self.flag

    def json(self) -> dict[str, Any]:
        return {**Spend.of(self.missed).json(), "flag": self.flag}

    def invalidated_json(self) -> dict[str, Any]:
        return self.invalidated.json("entries") | {"hits": self.invalidated_hits}


class Suggestion(Tip):
    """Fields to ignore."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(option.value for option in self.options)

    def json(self) -> dict[str, Any]:
        return {"paths": self.paths, **super().json()}


@dataclass
class Rule(Tip):
    """Presets or masks, or embeddings input by input."""

    inputs: int = 0
    inputs_repeated: int = 0

    @property
    def what(self) -> str:
        covered = (presets := _presets(self.options)) and f"text that {PRESET} {presets} covers"
        return " and ".join(filter(None, dict.fromkeys([covered, *(option.what for option in self.options)])))

    def json(self) -> dict[str, Any]:
        return {
            **super().json(),
            **Spend.of(self.following).json("followingMisses", "followingTokensSpent", "followingCostUsd"),
            "invalidates": self.invalidated_json(),
            "what": self.what,
            "example": self.missed[-1].signature,
            **({"inputs": self.inputs, "inputsRepeated": self.inputs_repeated} if self.inputs else {}),
        }
