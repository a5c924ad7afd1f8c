class BenchError(Exception):
    """A check failed or a server broke, so the measure has no figure."""


class AbsentError(Exception):
    """Something optional is not installed. What needs it is skipped."""


def check(holds: bool, otherwise: str) -> None:
    if not holds:
        raise BenchError(otherwise)
