"""Readers for the files that labs have."""
