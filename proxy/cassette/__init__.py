"""The JSON Lines format of cassettes and exports."""
