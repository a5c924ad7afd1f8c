class RunError(Exception):
    """The benchmark cannot go on. The message is one line that names the cause and the cure."""


class CapReachedError(Exception):
    """The next calls could take the spend past the cap, so they were not made."""
