"""From spectra to A-lines and Jones fields, and the calibrations that this needs."""

from stokesd.processing.oct.mirrors import MirrorCalibration, calibrate_mirrors
from stokesd.processing.oct.spectra import SpectralPlan, a_lines, b_scan

__all__ = ["MirrorCalibration", "SpectralPlan", "a_lines", "b_scan", "calibrate_mirrors"]
