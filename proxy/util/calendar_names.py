"""The names of months and weekdays in 21 languages, in lower case, for recognising dates in text."""

from importlib.resources import files

_LINES = files(__package__).joinpath("calendar_names.txt").read_text(encoding="utf-8").splitlines()
_LANGUAGES = [line.partition(": ")[2].split("; ") for line in _LINES if not line.startswith("#")]


def _numbered(lists: tuple[str, ...]) -> dict[str, int]:
    return {
        name: n for each in lists for n, forms in enumerate(each.split(", "), 1) for name in forms.split("/")
    }


MONTHS, WEEKDAYS = map(_numbered, zip(*_LANGUAGES, strict=True))
"""Each name with its number. January and Monday are 1."""
MONTH_PATTERN, WEEKDAY_PATTERN = (
    "|".join(sorted(names, key=len, reverse=True)) for names in (MONTHS, WEEKDAYS)
)
