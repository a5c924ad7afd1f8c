"""The `runic` command."""
