"""Reads a TOML file as people save it, and finds the line of a value that is refused."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any


def read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    """Return the file's text and its table. Raises ValueError, with a cause that is fit to show."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise ValueError(error.strerror) from None
    except UnicodeError:
        raise ValueError("it is not UTF-8; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}; in TOML, a pattern goes between 'single quotes'") from None


def find_line(text: str, key: str, item: object = None) -> int:
    """Find the line of an item of a key's list, or else of the key. tomllib keeps no positions."""
    found = re.search(rf"(?m)^[ \t\[\"']*{re.escape(key)}[ \t\"']*[=.\]]", text)
    start = found.end() if found else 0
    written = item.get("pattern") if isinstance(item, dict) else item
    spellings = (f"'{written}'", json.dumps(written, ensure_ascii=False)) if isinstance(written, str) else ()
    offsets = [offset for each in spellings if (offset := text.find(each, start)) >= 0]
    return text.count("\n", 0, min(offsets, default=start)) + 1
