"""Reads, writes and replays cassettes and exports, and keeps secrets out of them."""
