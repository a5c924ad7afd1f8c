"""The spending cap. A call's cost is known only afterwards, so its worst case is set aside before."""

import math
from dataclasses import dataclass
from fractions import Fraction

from benchmarks.openrouter_savings.errors import CapReachedError


@dataclass
class Cap:
    limit_nano_usd: int
    nano_usd_per_token: Fraction
    """The most that a token is taken to cost."""
    committed_nano_usd: int = 0
    """Reported costs, plus the worst case of each call that is under way or reported none."""

    def reserve(self, most_tokens: int, calls: int) -> int:
        """Set aside the worst case for all of `calls` or for none, and return one call's share."""
        each = math.ceil(most_tokens * self.nano_usd_per_token)
        if self.committed_nano_usd + each * calls > self.limit_nano_usd:
            raise CapReachedError
        self.committed_nano_usd += each * calls
        return each

    def settle(self, reserved_nano_usd: int, cost_nano_usd: int, tokens: int) -> None:
        """Replace a reservation with what the call really cost."""
        self.committed_nano_usd += cost_nano_usd - reserved_nano_usd
        if tokens:  # Only OpenRouter can be held to a price. Another server may turn out dearer.
            self.nano_usd_per_token = max(self.nano_usd_per_token, Fraction(cost_nano_usd, tokens))
