"""Simulated benches, and devices that look at them."""
