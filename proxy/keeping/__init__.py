"""The running process's side of the store: hot entries, grouped commits and claims."""
