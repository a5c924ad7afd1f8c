"""Reads rules from JSON or TOML. Each reader raises ValueError, with a cause that is fit to show."""

from collections.abc import Mapping, Sequence

from proxy.decision.rules.patterns import check_patterns
from proxy.decision.rules.pointers import parse_pointers
from proxy.util.rules import JSON_NAMES, Rules


def lists_in(value: object, names: Sequence[str]) -> list[list[str]]:
    """The named lists of an object that has no others. One that it lacks is empty."""
    if not isinstance(value, Mapping):
        raise ValueError(f"rules must be an object with the lists {', '.join(names)}")
    for name, items in value.items():
        if name not in names:
            raise ValueError(f"{name!r} is unknown; the lists are {', '.join(names)}")
        if not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
            raise ValueError(f"{name} must be a list of strings")
    return [value.get(name, []) for name in names]


def rules_from_json(value: object) -> Rules:
    """The reverse of `Rules.json`. These may be the sum of several sources, each within its own limit."""
    ignore, preset_ignore, mask, rename = lists_in(value, JSON_NAMES)
    for pointer in (*ignore, *preset_ignore):
        if parse_pointers([pointer]) != (pointer,):
            raise ValueError(f"{pointer!r} is not one JSON Pointer")
    for pattern in (*mask, *rename):
        check_patterns([pattern])
    return Rules(tuple(ignore), tuple(preset_ignore), tuple(mask), tuple(rename))
