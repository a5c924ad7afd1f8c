"""Old names, until their users have moved."""

from proxy.dialects.jsontext import Skimmer
from proxy.dialects.request_body import FormSkimmer, boundary_of

__all__ = ["FormSkimmer", "Skimmer", "boundary_of"]
