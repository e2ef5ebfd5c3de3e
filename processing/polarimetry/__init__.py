"""Stokes images from intensity images."""
