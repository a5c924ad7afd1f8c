"""Defines the rules by which a user declares that some of a request does not count in a match."""

from dataclasses import astuple, dataclass, fields

FOLDER = "${cwd}"
"""The rename that stands for the folder that Runic started in. As a pattern it could match nothing."""
JSON_NAMES = ("ignore", "presetIgnore", "mask", "rename")

_PLACE_PREFIX = "(?at="


def join_rule(pattern: str, at: str) -> str:
    """Write a pattern and its place as one rule, which a flag or a header can carry.

    No RE2 pattern begins with the prefix, so the two are never confused.
    """
    return f"{_PLACE_PREFIX}{at}){pattern}" if at else pattern


def split_rule(rule: str) -> tuple[str, str]:
    """Return a mask's or a rename's pattern, and its place, which is empty if it applies anywhere."""
    at, closed, pattern = rule.removeprefix(_PLACE_PREFIX).partition(")")
    return (pattern, at) if closed and rule.startswith(_PLACE_PREFIX) else (rule, "")


@dataclass(frozen=True, slots=True)
class Rules:
    """Ignores, masks and renames. Each list is kept sorted, so the same rules in any order are equal."""

    ignore: tuple[str, ...] = ()
    """Pointers to fields that do not count, whether a request has them or not."""
    preset_ignore: tuple[str, ...] = ()
    """Pointers to fields whose value does not count, though both requests must have them."""
    mask: tuple[str, ...] = ()
    rename: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for kind in fields(self):
            object.__setattr__(self, kind.name, tuple(sorted(set(getattr(self, kind.name)))))

    def __add__(self, other: "Rules") -> "Rules":
        return Rules(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __bool__(self) -> bool:
        return bool(self.ignore or self.preset_ignore or self.mask or self.rename)

    def json(self) -> dict[str, list[str]]:
        """Return the lists that are not empty."""
        return {name: list(rules) for name, rules in zip(JSON_NAMES, astuple(self), strict=True) if rules}
