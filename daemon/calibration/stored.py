"""What calibrating a rig and running it must agree on."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stokesd.drivers.kinds import FrameFormat
from stokesd.processing.oct import Optics


def acquisition_of(format: FrameFormat, input_states: str | None) -> dict[str, Any]:
    """The settings that a calibration holds for."""
    states = {"input_states": input_states} if input_states else {}
    return {**format.acquisition, "samples": format.shape[-1], **states}


def exposures_of(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The exposures that a frame's `meta`, or a step's report, names."""
    return {key: value for key, value in facts.items() if key.endswith("exposure_s")}


def in_state_order(
    raw: NDArray[Any], meta: Mapping[str, Any], input_states: str | None
) -> NDArray[Any]:
    """A frame taken on a scan's way back comes flipped, which swaps alternating states."""
    if input_states != "alternating" or not meta.get("scan_backward") or raw.shape[-2] % 2:
        return raw
    return raw.take(np.arange(raw.shape[-2]) ^ 1, axis=-2)


def optics_of(arrays: Mapping[str, NDArray[Any]], channels: int) -> Optics:
    known: dict[str, Any] = {f.name: arrays[f.name] for f in fields(Optics) if f.name in arrays}
    for name in known.keys() & {"delay", "jitter_limit"}:
        known[name] = number(arrays, name)
    if "background" in known and known["background"].ndim == 1:
        known["background"] = np.tile(known["background"], (channels, 1))
    return Optics(**known)


def number(arrays: Mapping[str, NDArray[Any]], name: str) -> float:
    value = arrays[name]
    if value.size != 1 or value.dtype.kind not in "uif" or not np.isfinite(value).all():
        raise ValueError(f"the calibration's {name} must be one finite number")
    return float(value.item())


def resampling_mark(arrays: Mapping[str, NDArray[Any]]) -> int:
    """Tells whether the resampling curve is still the one that later steps were measured with."""
    return crc32(np.asarray(arrays.get("resampling", ()), "<f4").tobytes())
