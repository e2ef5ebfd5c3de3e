"""A simulated tank of turbid water."""
