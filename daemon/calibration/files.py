"""Calibrating from files."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.calibration.session import Session
from stokesd.daemon.calibration.steps import StepRequest
from stokesd.daemon.calibration.stored import in_state_order
from stokesd.drivers.files import Layout, open_frames
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing.oct import InputStates
from stokesd.protocol import Calibration

_MOST_LINES = 512


def _read(
    path: Path, layout: Layout, two_channels: bool
) -> tuple[FrameFormat, NDArray[Any], str | None, Mapping[str, Any]]:
    """The first A-lines, the input states if a recording tells them, and the first `meta`."""
    with closing(open_frames(path, layout)) as frames:
        format = frames.format
        described = frames.recording or layout.axes or layout.shape or path.is_dir()
        if len(frames) == len(format.shape) == 2 and not described:
            if not two_channels:
                raise ValueError(
                    f"{path} may hold two channels or two frames: give --input-states for "
                    "PS-OCT, or else --layout axes=frame,x,k"
                )
            records = np.stack([frames.read(0), frames.read(1)])
            return replace(format, shape=records.shape), records, None, frames.entry(0).meta
        valid = (index for index in range(len(frames)) if frames.entry(index).valid)
        settings = frames.recording.settings() if frames.recording else {}
        states = settings.get("processing", {}).get("input_states")
        metas = {
            i: frames.entry(i).meta for i in islice(valid, -(-_MOST_LINES // format.shape[-2]))
        }
        if not metas:
            raise ValueError(f"{path} holds no valid frame")
        chosen = [in_state_order(frames.read(i), meta, states) for i, meta in metas.items()]
        return format, np.concatenate(chosen, axis=-2), states, metas[min(metas)]


def calibrate_files(
    files: Sequence[tuple[StepRequest, Path]],
    *,
    input_states: InputStates | None = None,
    layout: Layout | None = None,
    base: Calibration | None = None,
) -> Calibration:
    """Do each step with its file. Frames of two channels make a calibration of the psoct rig."""
    states: Any = input_states or (base.acquisition.get("input_states") if base else None)
    polarized = bool(states) or any(request.step == "scatterer" for request, _ in files)
    session = None
    for request, path in files:
        format, records, recorded, meta = _read(path, layout or Layout(), polarized)
        if session is None and (polarized or format.shape[:-2] == (2,)):
            states = states or recorded or "depth-encoded"
            session = Session("psoct", format, states, base)
        session = session or Session("oct", format, None, base)
        session.meta = meta
        try:
            session.calibration.ensure_fits(session.calibration.rig, format.acquisition)
            session.take(request, records)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    if session is None:
        raise ValueError("there are no files to calibrate from")
    return session.calibration
