"""Lists, searches and adds up the ledger and the entries, for the routes and the commands alike."""
