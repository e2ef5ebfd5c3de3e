"""A-lines of the Monte Carlo fundus, whose parts are known, and of the real B-scans."""

from typing import NamedTuple

import numpy as np

from stokesd.daemon.rigs.oct.rig import RIG
from stokesd.daemon.rigs.oct.settings import OctProcessing
from stokesd.processing import a_lines
from stokesd.sim.bench import View
from stokesd.sim.oct import OctBench, OctSimulation


class FundusScan(NamedTuple):
    measured: np.ndarray
    ballistic: np.ndarray
    multiple: np.ndarray
    depth_um: np.ndarray
    """In the tissue, from the top of the retina."""


def fundus_scan(**simulation):
    """From the camera's spectra, through the rig's calibration and transform."""
    bench = OctBench(OctSimulation(**simulation))
    processing = OctProcessing(divide_by_source=True)
    calibration = RIG.calibrate_bench(bench.settings, processing)
    spectrometer = RIG.processor(processing, bench.format, calibration, 1).spectrometer
    frame, fundus = bench.frame(View()), bench.settings.sample
    parts = bench.true_fringes(View()) + calibration.arrays["background"]
    plan = spectrometer.plan(frame, "calibration")
    fields = [plan.a_lines(spectra) for spectra in (frame, *parts)]
    optical_um = np.arange(fields[0].shape[1]) * spectrometer.depth_step_um
    return FundusScan(*fields, (optical_um - fundus.top_um) / fundus.refractive_index)


def real_scans(real_data):
    with np.load(real_data / "oct-spectra/mirrors/reference_calib.npz") as file:
        curves = {"resampling": file["klinear"], "dispersion": file["dispersion"]}
    for path in sorted((real_data / "oct-spectra/bscans").glob("*.npy")):
        spectra = np.load(path)
        yield a_lines(spectra, background=spectra.mean(axis=0), **curves)
