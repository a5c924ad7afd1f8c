"""Run everyday workloads through a real proxy, and check its ledger against the answers themselves."""
