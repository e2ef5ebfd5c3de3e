"""A simulated PS-OCT bench."""
