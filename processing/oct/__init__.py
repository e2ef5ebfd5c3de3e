"""From spectra to A-lines and Jones fields, and the calibrations that this needs."""

from stokesd.processing.oct.dark import FEWEST_NOISE_LINES, measure_dark, measure_noise
from stokesd.processing.oct.fields import FieldPlan, InputStates, Optics
from stokesd.processing.oct.mirrors import MirrorCalibration, calibrate_mirrors, find_mirror
from stokesd.processing.oct.polarization import calibrate_polarization
from stokesd.processing.oct.sharpness import sharpen
from stokesd.processing.oct.spectra import SpectralPlan, a_lines, b_scan

__all__ = [
    "FEWEST_NOISE_LINES",
    "FieldPlan",
    "InputStates",
    "MirrorCalibration",
    "Optics",
    "SpectralPlan",
    "a_lines",
    "b_scan",
    "calibrate_mirrors",
    "calibrate_polarization",
    "find_mirror",
    "measure_dark",
    "measure_noise",
    "sharpen",
]
