"""Named lists of ignores, masks and renames, kept as data files."""

import tomllib
from functools import cache
from pathlib import Path

from proxy.decision.rules.patterns import check_patterns
from proxy.decision.rules.pointers import parse_pointers
from proxy.decision.rules.reading import lists_in
from proxy.util.rules import Rules

_FOLDER = Path(__file__).parent
_SUFFIX = ".toml"
_LISTS = ("ignore", "mask", "rename")


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in _FOLDER.glob(f"*{_SUFFIX}")))


def _source(name: str) -> str:
    known = name.strip().lower()
    if known not in names():
        raise ValueError(f"there is no preset {name.strip()!r}; there are {', '.join(names())}")
    return (_FOLDER / f"{known}{_SUFFIX}").read_text(encoding="utf-8")


def as_file(listed: str) -> str:
    """Shipped presets as one file, with each rule under its preset's name. Raises ValueError."""
    sources = {name.lower(): _source(name) for name in _items(listed)}
    if len(sources) == 1:
        return sources.popitem()[1]
    lines = [f"# {name}: {text.splitlines()[0].removeprefix('# ')}" for name, text in sources.items()]
    for kind in _LISTS:
        lines += ["", f"{kind} = ["]
        for name, text in sources.items():
            if rules := tomllib.loads(text).get(kind):
                lines += [f"    # {name}", *(f"    {_literal(rule)}," for rule in rules)]
        lines.append("]")
    return "\n".join(lines) + "\n"


def _literal(text: str) -> str:
    return f"'''{text}'''" if "'" in text else f"'{text}'"


def _items(listed: str) -> list[str]:
    return [item.strip() for item in listed.split(",") if item.strip()]


def load(listed: str, *, files: bool = False) -> Rules:
    """The sum of presets separated by commas. Raises ValueError.

    Only the command line may name files: a header comes from someone who may not read this machine's.
    """
    whole = listed.strip()
    if files and _is_file_name(whole) and Path(whole).is_file():  # Its name may hold a comma.
        return _from_file(whole)
    rules = Rules()
    for item in _items(listed):
        if not _is_file_name(item):
            rules += _shipped(item.lower())
        elif files:
            rules += _from_file(item)
        else:
            raise ValueError(
                f"{item!r} is a file, which only --preset takes; name one of {', '.join(names())}"
            )
    return rules


def _is_file_name(text: str) -> bool:
    return text.lower().endswith(_SUFFIX)


@cache
def _shipped(name: str) -> Rules:
    return _parse(_source(name))


def _from_file(path: str) -> Rules:
    try:
        return _parse(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path}: it is not UTF-8; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path}: {error}; in TOML, a pattern goes between 'single quotes'") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(text: str) -> Rules:
    ignore, mask, rename = lists_in(tomllib.loads(text), _LISTS)
    masks = check_patterns(mask)
    return Rules(
        preset_ignore=parse_pointers(ignore), mask=masks, rename=check_patterns(rename, beside=masks)
    )
