"""Reads rules from JSON or TOML. Each reader raises ValueError, with a cause that is fit to show."""

from collections.abc import Mapping

from proxy.decision.rules.patterns import check_patterns
from proxy.decision.rules.pointers import check_pointer, parse_pointers
from proxy.util.rules import JSON_NAMES, Rules, join_rule, split_rule

RULE_LISTS = ("ignore", "mask", "rename")


def rules_from_table(table: Mapping[str, object]) -> Rules:
    """Read the lists of a rules file. One item may stand for a list, and `{pattern, at}` for a pattern."""
    _check_names(table, RULE_LISTS)
    masks = check_patterns(_rule_of(item, "mask") for item in _items(table.get("mask", [])))
    renames = (_rule_of(item, "rename") for item in _items(table.get("rename", [])))
    return Rules(
        ignore=parse_pointers(_strings(table.get("ignore", []), "ignore")),
        mask=masks,
        rename=check_patterns(renames, beside=masks),
    )


def rule_as_toml(rule: str) -> str | dict[str, str]:
    """Return a mask or a rename as a file holds it."""
    pattern, at = split_rule(rule)
    return {"pattern": pattern, "at": at} if at else pattern


def rules_from_json(value: object) -> Rules:
    """Reverse `Rules.json`. These may be the sum of several sources, so only each rule's limits apply."""
    if not isinstance(value, Mapping):
        raise ValueError(f"rules must be an object with the lists {', '.join(JSON_NAMES)}")
    _check_names(value, JSON_NAMES)
    if not all(isinstance(items, list) for items in value.values()):
        raise ValueError("each kind of rule must be a list of strings")
    ignore, preset_ignore, mask, rename = (_strings(value.get(name, []), name) for name in JSON_NAMES)
    for rule in (*mask, *rename):
        check_patterns([rule])
    return Rules(tuple(map(check_pointer, ignore)), tuple(map(check_pointer, preset_ignore)), mask, rename)


def _check_names(table: Mapping[str, object], names: tuple[str, ...]) -> None:
    for name in table:
        if name not in names:
            raise ValueError(f"{name!r} is unknown; the lists are {', '.join(names)}")


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _strings(value: object, name: str) -> tuple[str, ...]:
    strings = tuple(item for item in _items(value) if isinstance(item, str))
    if len(strings) < len(_items(value)):
        raise ValueError(f"{name} must be a string, or a list of strings")
    return strings


def _rule_of(item: object, name: str) -> str:
    match item:
        case str():
            return item
        case {"pattern": str(pattern), **rest} if rest.keys() <= {"at"}:
            at = ",".join(_strings(rest.get("at", []), "at"))
            if ")" in at:
                raise ValueError(f"the place {at!r} cannot hold a closing bracket; write * for that key")
            return join_rule(pattern, at)
    raise ValueError(f"each {name} must be a pattern, or a table such as {{pattern = '…', at = 'system'}}")
