"""The rig's products. A new one is one entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.rigs.psoct.frame import Frame
from stokesd.daemon.rigs.psoct.instrument import Need
from stokesd.processing import psoct

_IMAGE = ("x", "z")
_STACK = ("component", *_IMAGE)
_MATRICES = ("x", "z", "row", "column")
_WINDOWED = (Need.FIELD, Need.TWO_STATES, Need.CORRECTION)
_LOCAL = (*_WINDOWED, Need.SEPARATION)


@dataclass(frozen=True)
class Recipe:
    description: str
    make: Callable[[Frame], NDArray[Any]]
    needs: tuple[Need, ...]
    unit: str = ""
    dims: tuple[str, ...] = _IMAGE
    output: str | None = None
    """What it takes from the local decomposition."""


def _local(description: str, output: str, unit: str = "", dims: tuple[str, ...] = _IMAGE) -> Recipe:
    return Recipe(description, lambda frame: frame.local[output], _LOCAL, unit, dims, output)


def _decibels(frame: Frame) -> NDArray[Any]:
    level = np.where(frame.intensity > 0, frame.intensity, np.float32(np.nan))
    np.log10(level, out=level)
    level *= 10
    return level


def _birefringence(frame: Frame) -> NDArray[Any]:
    settings, separation = frame.settings, frame.instrument.separation
    assert separation
    assert settings.pixel_um
    assert settings.wavelength_nm
    return psoct.birefringence(
        frame.local["retardation"],
        separation=separation,
        pixel_um=settings.pixel_um,
        wavelength_nm=settings.wavelength_nm,
        refractive_index=settings.refractive_index,
    )


def _dopu(frame: Frame) -> NDArray[Any]:
    return psoct.dopu(
        frame.field,
        window=frame.settings.window,
        noise=None if frame.settings.noise_correction == "none" else frame.noise,
        min_snr_db=frame.settings.min_snr_db,
        threads=frame.threads,
    )


def _snr(frame: Frame) -> NDArray[Any]:
    assert frame.noise is not None
    return psoct.effective_snr(
        frame.field,
        frame.noise,
        separation=frame.instrument.separation,
        window=frame.settings.window,
        threads=frame.threads,
    )


def _cumulative_retardation(frame: Frame) -> NDArray[Any]:
    single = frame.settings.input_states == "single"
    return (psoct.circular_retardation if single else psoct.cumulative_retardation)(
        frame.field, noise=frame.noise, min_snr_db=frame.settings.min_snr_db, threads=frame.threads
    )


def _composite(output: str, top: float) -> Recipe:
    return Recipe(
        f"{output} as colour and attenuation as brightness, RGB from 0 to 1",
        lambda frame: psoct.composite(frame.local[output], frame.attenuation, limits=(0, top)),
        (*_LOCAL, Need.NOISE, Need.PIXEL),
        dims=(*_IMAGE, "rgb"),
        output=output,
    )


PRODUCTS = {
    "intensity": Recipe("the summed power of all elements, in dB", _decibels, (), "dB"),
    "attenuation": Recipe(
        "the attenuation coefficient",
        lambda frame: frame.attenuation,
        (Need.NOISE, Need.PIXEL),
        "1/mm",
    ),
    "jones": Recipe(
        "the calibrated Jones matrix as measured",
        lambda frame: frame.field,
        (Need.FIELD, Need.TWO_STATES),
        dims=_MATRICES,
    ),
    "stokes": Recipe(
        "the Stokes vector of each input state's echo",
        lambda frame: psoct.stokes_vectors(frame.field, threads=frame.threads),
        (Need.FIELD,),
        dims=("component", "state", *_IMAGE),
    ),
    "dopu": Recipe("the degree of polarization uniformity", _dopu, (Need.FIELD, Need.CORRECTION)),
    "entropy": _local("the randomness of the local Jones matrix, 0 to 1", "entropy"),
    "retardation": _local("double-pass, over the separation", "retardation", "rad"),
    "optic_axis": _local("the apparent fast axis", "optic_axis", "rad"),
    "local_jones": _local("the dominant local Jones matrix", "local_jones", dims=_MATRICES),
    "diattenuation": _local("double-pass, over the separation", "diattenuation"),
    "birefringence": Recipe(
        "the difference of refractive indices",
        _birefringence,
        (*_LOCAL, Need.PIXEL, Need.WAVELENGTH),
        output="retardation",
    ),
    "eigenvalues": _local("each component's share of the power", "eigenvalues", dims=_STACK),
    "components": _local(
        "the four local Jones matrices", "components", dims=("component", *_MATRICES)
    ),
    "component_retardations": _local("that of each component", "retardations", "rad", _STACK),
    "expected_retardation": _local(
        "the components' mean retardation, by their shares", "expected_retardation", "rad"
    ),
    "snr": Recipe(
        "the effective signal-to-noise ratio",
        _snr,
        (Need.FIELD, Need.TWO_STATES, Need.NOISE, Need.SEPARATION),
        "dB",
    ),
    "cumulative_entropy": Recipe(
        "the entropy of the Jones matrix as measured",
        lambda frame: frame.decomposed(("entropy",), local=False)["entropy"],
        (*_WINDOWED, Need.STEADY_STATES),
    ),
    "cumulative_retardation": Recipe(
        "double-pass, from the detected surface",
        _cumulative_retardation,
        (Need.FIELD, Need.KNOWN_INPUT, Need.NOISE),
        "rad",
    ),
    "composite_entropy": _composite("entropy", 1.0),
    "composite_retardation": _composite("retardation", 1.0),
}
