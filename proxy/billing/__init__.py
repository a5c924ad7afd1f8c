"""Books the cost of calls that are only relayed, and settles the costs that replies left out."""
