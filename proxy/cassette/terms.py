"""The flags that decide what matches a cassette's lines. Its header keeps them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proxy.settings import Settings
from proxy.util.rules import FOLDER, Rules

SHOWN_FLAGS = 4


@dataclass(frozen=True)
class Terms:
    """What one recording was made under. Presets are spelled out, since a later release may change them."""

    rules: Rules = Rules()  # noqa: RUF009
    fresh_repeats: bool = False
    per_input: bool = False
    media: bool = False
    header_presets: frozenset[tuple[str, Rules]] = frozenset()
    """Each value of X-Runic-Preset that the command sent, with what it stood for."""

    @classmethod
    def of(cls, settings: Settings, *, fresh_repeats: bool) -> "Terms":
        return cls(settings.rules, fresh_repeats, settings.per_input, settings.media)

    def __add__(self, other: "Terms") -> "Terms":
        """The flags of both. What headers said is no flag, and is left behind."""
        return Terms(
            self.rules + other.rules,
            self.fresh_repeats or other.fresh_repeats,
            self.per_input or other.per_input,
            self.media or other.media,
        )

    def applied_to(self, settings: Settings) -> Settings:
        return replace(settings, rules=self.rules, per_input=self.per_input, media=self.media)

    def flags(self) -> list[str]:
        """As a command line would give them."""
        rules = self.rules
        switches = {
            "--preset cwd": FOLDER in rules.rename,
            "--repeats fresh": self.fresh_repeats,
            "--embeddings per-input": self.per_input,
            "--media": self.media,
        }
        return [
            *(f"--ignore {shlex.quote(pointer)}" for pointer in rules.ignore),
            *(f"a preset that ignores {pointer}" for pointer in rules.preset_ignore),
            *(f"--mask {shlex.quote(pattern)}" for pattern in rules.mask),
            *(f"--rename {shlex.quote(pattern)}" for pattern in rules.rename if pattern != FOLDER),
            *(flag for flag, given in switches.items() if given),
        ]


NO_TERMS = Terms()


def in_brief(flags: Sequence[str]) -> str:
    """A preset comes to dozens."""
    rest = f", and {len(flags) - SHOWN_FLAGS} more in its header" if len(flags) > SHOWN_FLAGS else ""
    return ", ".join(flags[:SHOWN_FLAGS]) + rest
