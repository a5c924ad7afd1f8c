"""The one door to stored answers is `Cache`. Behind it: the hot tier, batched reads, group commit, locks."""
