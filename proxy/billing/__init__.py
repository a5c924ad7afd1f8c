"""The whole bill: books the calls that are only relayed, and settles the costs that replies left out."""
