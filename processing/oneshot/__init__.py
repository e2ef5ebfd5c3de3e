"""Stokes estimates from a single exposure."""
