"""The names of months and weekdays in 24 languages, in lower case, for recognising dates in text."""

from importlib.resources import files


def _number_names(names: str) -> dict[str, int]:
    return {name: n for n, forms in enumerate(names.split(", "), 1) for name in forms.split("/") if name}


_LINES = files(__package__).joinpath("calendar_names.txt").read_text(encoding="utf-8").splitlines()
_LANGUAGES = [line.partition(": ")[2].split("; ") for line in _LINES if not line.startswith("#")]

WEEKS = [_number_names(weekdays) for _, weekdays in _LANGUAGES]
"""Each language's weekdays, with their numbers. Monday and January are 1."""
WEEKDAYS = {name: n for week in WEEKS for name, n in week.items()}
MONTHS = {name: n for months, _ in _LANGUAGES for name, n in _number_names(months).items()}
MONTH_PATTERN = "|".join(sorted(MONTHS, key=len, reverse=True))
WEEKDAY_PATTERN = "|".join(sorted(WEEKDAYS, key=len, reverse=True))
