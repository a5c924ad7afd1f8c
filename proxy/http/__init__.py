"""HTTP itself, in both directions: bodies, headers, replies, the upstream client and admission."""
