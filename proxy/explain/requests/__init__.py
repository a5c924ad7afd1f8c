"""Requests as explanations see them: their turns, their question, and which continues which."""
