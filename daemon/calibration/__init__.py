"""Calibrating the `oct` and `psoct` rigs, live or from files."""
