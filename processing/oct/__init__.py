"""From spectra to A-lines and Jones fields, and the calibrations that this needs."""

from stokesd.processing.oct.spectra import SpectralPlan, a_lines, b_scan

__all__ = ["SpectralPlan", "a_lines", "b_scan"]
