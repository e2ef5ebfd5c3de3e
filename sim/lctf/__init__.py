"""A simulated tunable-filter polarimeter."""
