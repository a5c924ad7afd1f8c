"""Adds learned rules to `runic.toml`, keeping its comments, byte-order mark and line ends."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array

from proxy.decision.rules.reading import rule_as_toml
from proxy.explain.offers import Offer

_BOM = "\ufeff"


def _toml_string(text: str) -> Any:
    """Quote a pattern so that its backslashes need no doubling, where TOML allows."""
    return tomlkit.string(text, literal="'" not in text and text.isprintable())


def _toml_item(rule: str | dict[str, Any]) -> Any:
    if isinstance(rule, str):
        return _toml_string(rule)
    table = tomlkit.inline_table()
    table.update({key: _toml_string(text) if isinstance(text, str) else text for key, text in rule.items()})
    return table


def toml_value(offer: Offer) -> Any:
    return _toml_item(rule_as_toml(offer.value) if offer.option in ("mask", "rename") else offer.value)


def _list_for(document: tomlkit.TOMLDocument, name: str) -> Array | AoT:
    """Find the list of a kind of rule, in any spelling. One item that stands for a list is put into one."""
    key = next((key for key in document if key.strip().lower() == name), name)
    old = document.item(key) if key in document else None
    if isinstance(old, Array | AoT):
        return old
    new = tomlkit.array()
    if old is not None:
        new.add_line(_toml_item(old.unwrap()))
    document[key] = new
    return new


def add_rules(path: Path, commented: Iterable[tuple[Offer, str]]) -> None:
    before = path.read_bytes().decode() if path.exists() else ""
    document = tomlkit.parse(re.sub("\r\n?", "\n", before.removeprefix(_BOM)))
    for offer, comment in commented:
        items, value = _list_for(document, offer.option), toml_value(offer)
        if isinstance(items, AoT):
            table = tomlkit.table().add(tomlkit.comment(comment))
            table.update(value if isinstance(value, dict) else {"pattern": value})
            items.append(table)
        else:
            items.add_line(comment=comment)
            items.add_line(value)
    # `add_line` leaves a list's closing bracket on its last line.
    for items in document.values():
        if isinstance(items, Array) and items.as_string().endswith(",]"):
            items.add_line(indent="")
    text = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in before else "\n")
    path.write_bytes((_BOM * before.startswith(_BOM) + text).encode())
