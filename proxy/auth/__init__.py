"""Identifies callers, enforces budgets, and limits what an access token may do."""
