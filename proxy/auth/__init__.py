"""Credentials, budgets, and all that an access token may do."""
