"""Follows an answer as it arrives, and holds back its end."""
