"""Resampling, dispersion, background and wavelength curves."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt, model_validator

from stokesd.drivers.files import containers
from stokesd.drivers.files.layout import Container, Lower
from stokesd.drivers.files.stored import reading
from stokesd.drivers.files.table import read_column

_MAX_POINTS = 2**22


class Curve(Container):
    """One value for each sample of a spectrum, in a text, NumPy, MATLAB, HDF5 or binary file."""

    path: Path
    column: PositiveInt | str | None = None
    """Of a table with several: its heading, or its number from 1."""
    decimal: Literal[".", ","] | None = None
    """Needed only where a text file leaves it in doubt."""
    complex_parts: Annotated[Literal["split", "interleaved"], Lower] | None = None
    """A binary file holds complex numbers: all real parts first, or in pairs."""
    scale: float = 1.0
    """Multiplies the values: 1000 from micrometres to nanometres, -1 for the opposite phase."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given


class ResamplingCurve(Curve):
    holds: Annotated[
        Literal["index", "matlab_index", "fraction", "wavenumber", "wavelength"], Lower
    ]
    """Where to sample the spectrum (from 0, from 1, or from 0 to 1), or what each pixel sees."""


def read_curve(curve: Curve) -> NDArray[np.float64]:
    """The file's values, times `scale`."""
    values = _values(curve)
    if values.dtype.kind == "c":
        raise ValueError(f"{curve.path} holds complex numbers, which only a dispersion curve may")
    return np.asarray(values * curve.scale)


def read_dispersion(curve: Curve) -> NDArray[np.float64]:
    """The phase in radians, times `scale`, from phases or from complex factors."""
    values = _values(curve)
    phase = np.unwrap(np.angle(values)) if values.dtype.kind == "c" else values
    return np.asarray(phase * curve.scale)


def source_indices(curve: ResamplingCurve, samples: int | None = None) -> NDArray[np.float64]:
    """Fractional indices at which a spectrum of `samples` values is even in wavenumber."""
    values = read_curve(curve)
    samples = samples or len(values)
    with reading(curve.path):
        steps = np.diff(values) * np.sign(values[-1] - values[0])
        if (steps <= 0).any():
            at = int(np.argmax(steps <= 0))
            raise ValueError(
                f"a {curve.holds} must rise or fall all the way, "
                f"but value {at + 1} is {values[at]:g} and the next is {values[at + 1]:g}"
            )
        if curve.holds in ("wavenumber", "wavelength"):
            return _even_in_wavenumber(values, curve.holds, samples)
        if 0 < abs(len(values) - samples) <= 2:
            raise ValueError(
                f"it has {len(values)} values for spectra of {samples} samples: "
                "is a row missing, or is a count among them?"
            )
        indices = values * (samples - 1) if curve.holds == "fraction" else values
        indices = indices - 1 if curve.holds == "matlab_index" else indices
        # Fitted curves overshoot a little. One that covers a sliver is of another kind.
        margin = 1 + samples / 100
        inside = indices.min() >= -margin and indices.max() <= samples - 1 + margin
        if not inside or np.ptp(indices) < samples / 4:
            raise ValueError(
                f"its values run from {values[0]:g} to {values[-1]:g}, which as {curve.holds!r} "
                f"does not suit spectra of {samples} samples; check what it holds"
            )
        return indices


def _even_in_wavenumber(values: NDArray[Any], holds: str, samples: int) -> NDArray[np.float64]:
    from scipy.interpolate import PchipInterpolator

    if len(values) != samples:
        raise ValueError(f"it has {len(values)} values, but a spectrum has {samples} samples")
    if holds == "wavelength" and not 0 < values.max() < 10 * values.min():
        raise ValueError(f"{values[0]:g} to {values[-1]:g} are not one spectrum's wavelengths")
    wavenumber = 1 / values if holds == "wavelength" else values
    along = (wavenumber - wavenumber[0]) / (wavenumber[-1] - wavenumber[0])
    indices = PchipInterpolator(along, np.arange(samples))(np.linspace(0, 1, samples))
    return np.asarray(indices, np.float64)


def _values(curve: Curve) -> NDArray[Any]:
    with reading(curve.path), np.errstate(invalid="ignore"):
        if curve.dtype is not None:
            values = _binary(curve)
        elif curve.path.suffix.lower() in containers.SUFFIXES:
            values = _array(curve)
        else:
            values = np.array(read_column(curve.path, curve.column, curve.decimal))
        if len(values) < 2:
            raise ValueError(f"a curve needs more than the {len(values)} values that it holds")
        if not np.isfinite(values).all():
            raise ValueError(f"value {np.argmin(np.isfinite(values)) + 1} is not a finite number")
        if values[0] in (0, 1) and (np.diff(values) == 1).all() and not _is_identity(curve, values):
            raise ValueError(
                f"its values only count the pixels, from {values[0]:g} to {values[-1]:g}: "
                "is the curve's own column missing?"
            )
        return values.astype(complex if values.dtype.kind == "c" else float)


def _is_identity(curve: Curve, counter: NDArray[Any]) -> bool:
    """Indices that leave each sample where it is, as for a sweep that is already even."""
    holds = "matlab_index" if counter[0] else "index"
    return isinstance(curve, ResamplingCurve) and curve.holds == holds


def _binary(curve: Curve) -> NDArray[Any]:
    size, step = curve.path.stat().st_size, curve.stored_type.itemsize
    step *= 2 if curve.complex_parts else 1
    count = max(0, size - curve.header_bytes) // step
    if size != (needed := curve.header_bytes + count * step):
        raise ValueError(f"it has {size} bytes, but its header and {count} values take {needed}")
    if count > _MAX_POINTS:
        raise ValueError(f"it holds {count} values, too many for a curve; at most {_MAX_POINTS}")
    values: NDArray[Any] = np.fromfile(curve.path, curve.stored_type, offset=curve.header_bytes)
    if curve.complex_parts is None:
        return values
    real, imaginary = (
        values.reshape(2, -1) if curve.complex_parts == "split" else values.reshape(-1, 2).T
    )
    return np.asarray(real + 1j * imaginary)


def _array(curve: Curve) -> NDArray[Any]:
    with ExitStack() as files:
        array = containers.open_array(curve.path, curve.variable, files, frames=False)
        if not array.shape or not 0 < math.prod(array.shape) <= _MAX_POINTS:
            raise ValueError(f"an array of shape {array.shown_shape} is not a curve")
        values = np.atleast_1d(array.whole().squeeze())
    if values.ndim == 1:
        return values
    if values.ndim > 2 or not isinstance(curve.column, int) or curve.column > min(values.shape):
        raise ValueError(
            f"an array of shape {array.shown_shape} is not one curve; "
            "if it is several, set column to a number from 1"
        )
    return np.asarray(values.take(curve.column - 1, axis=int(np.argmin(values.shape))))
