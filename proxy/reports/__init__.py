"""The ledger as users see it, for the routes and the commands alike."""
