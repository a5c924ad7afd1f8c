"""One module for each command. Both the module and its click command are named after it."""
