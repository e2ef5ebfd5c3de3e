"""Simulators that speak each device's byte protocol."""
