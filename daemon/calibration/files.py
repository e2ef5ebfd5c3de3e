"""Calibrating from files."""

from collections.abc import Sequence
from contextlib import closing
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


def _read(path: Path, layout: Layout | None) -> tuple[FrameFormat, NDArray[Any], str | None]:
    """The first A-lines, and the input states if a recording tells them."""
    with closing(open_frames(path, layout)) as frames:
        needed = -(-_MOST_LINES // frames.format.shape[-2])
        valid = (index for index in range(len(frames)) if frames.entry(index).valid)
        settings = frames.recording.settings() if frames.recording else {}
        states = settings.get("processing", {}).get("input_states")
        chosen = [
            in_state_order(frames.read(index), frames.entry(index).meta, states)
            for index in islice(valid, needed)
        ]
        if not chosen:
            raise ValueError(f"{path} holds no valid frame")
        return frames.format, np.concatenate(chosen, axis=-2), states


def calibrate_files(
    files: Sequence[tuple[StepRequest, Path]],
    *,
    input_states: InputStates | None = None,
    layout: Layout | None = None,
    base: Calibration | None = None,
) -> Calibration:
    """Do each step with its file. Frames of two channels make a calibration of the psoct rig."""
    session = None
    for request, path in files:
        format, records, recorded = _read(path, layout)
        if session is None:
            known: Any = input_states or recorded or (base and base.acquisition.get("input_states"))
            if len(format.shape) == 3 and format.shape[0] == 2:
                session = Session("psoct", format, known or "depth-encoded", base)
            else:
                session = Session("oct", format, None, base)
        try:
            session.calibration.ensure_fits(session.calibration.rig, format.acquisition)
            session.take(request, records)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    if session is None:
        raise ValueError("there are no files to calibrate from")
    return session.calibration
