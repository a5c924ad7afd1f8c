"""One process's access to stored answers: look-ups, group commits, claims and outages. Start at `cache`."""
