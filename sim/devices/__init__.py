"""Simulated devices that live in the daemon's own process."""
