"""Polarimetric descattering."""
