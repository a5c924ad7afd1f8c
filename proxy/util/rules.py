"""What a caller declares to be no part of a decision."""

from dataclasses import astuple, dataclass, fields

FOLDER = "${cwd}"
"""In place of a rename's pattern: the folder that Runic started in. As a pattern it could match nothing."""


@dataclass(frozen=True, slots=True)
class Rules:
    """Four sets, each kept sorted, so that the same rules in any order are one value."""

    ignore: tuple[str, ...] = ()
    """Pointers that are part of every entry's key, whether or not they reach anything."""
    preset_ignore: tuple[str, ...] = ()
    """Pointers that count only in a request where they reach something."""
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
        """The lists that are not empty."""
        return {name: list(rules) for name, rules in zip(JSON_NAMES, astuple(self), strict=True) if rules}


JSON_NAMES = ("ignore", "presetIgnore", "mask", "rename")
