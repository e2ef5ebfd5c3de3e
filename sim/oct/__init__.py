"""A simulated visible-light OCT bench."""
