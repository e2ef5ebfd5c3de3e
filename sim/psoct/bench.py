"""The PS-OCT bench: it renders frames, and keeps a few so that streaming them costs nothing."""

from dataclasses import replace
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np

from stokesd.drivers.kinds import FrameFormat
from stokesd.sim.bench import View
from stokesd.sim.psoct.eye import Eye
from stokesd.sim.psoct.fields import speckle
from stokesd.sim.psoct.instrument import MID_SCALE, STEP, Instrument
from stokesd.sim.psoct.receiver import Receiver
from stokesd.sim.psoct.samples import Waveplate
from stokesd.sim.psoct.scene import Array, Grid, Scene
from stokesd.sim.psoct.settings import PsOctSimulation
from stokesd.sim.psoct.truth import Truth

_KEPT_BYTES = 100_000_000
_SLAB_PIXELS = 2**19
"""Of the sample that is held at once."""
_BLOCK_SAMPLES = 2**15
"""Of one channel that are worked on at once, so that they stay in the processor's cache."""
_JITTER, _SPECKLE, _NOISE = 1, 2, 3
_FIRST = View()


class PsOctBench:
    """Frames are `(channel, A-line, sample)`: H then V, unsigned, 12 bits at the left of 16."""

    def __init__(self, settings: PsOctSimulation | None = None) -> None:
        self.settings = settings = settings or PsOctSimulation()
        self.instrument = Instrument(settings)
        self._receiver = Receiver(self.instrument)
        room = max(1, _KEPT_BYTES // (4 * settings.a_lines * settings.samples))
        self._ring = min(settings.ring_frames, room)
        self._kept = lru_cache(1 if settings.independent_frames else room)(self._render)

    @property
    def format(self) -> FrameFormat:
        shape = (2, self.settings.a_lines, self.settings.samples)
        return FrameFormat(shape, "<u2", clip=(0, (2 * MID_SCALE - 1) * STEP))

    @property
    def frame_rate_hz(self) -> float:
        return self.settings.line_rate_hz / self.settings.a_lines

    def frame(self, view: View = _FIRST) -> Array:
        return self._kept(self._essence(view))

    def truth(self, view: View = _FIRST) -> Truth:
        view = self._essence(view)
        return Truth(self.instrument, self._scene(view, slice(None)), self._jitter(view))

    def with_sample(self, sample: object, **changes: Any) -> "PsOctBench":
        """The same instrument with another sample, and any other settings changed."""
        changed = {**dict(self.settings), "sample": sample, **changes}
        return PsOctBench(PsOctSimulation.model_validate(changed))

    def _essence(self, view: View) -> View:
        """The view without all that makes no difference to the frame."""
        sample = self.settings.sample
        essence = View(view.index if self.settings.independent_frames else view.index % self._ring)
        if not view.beam:
            return replace(essence, beam=False)
        if isinstance(sample, Eye):
            return replace(essence, scan_y_mm=view.scan_y_mm)
        if isinstance(sample, Waveplate):
            return replace(essence, rotator_deg=view.rotator_deg)
        return essence

    def _random(self, stream: int, view: View) -> np.random.Generator:
        # Other samples and positions get other noise: a background frame must not share a scan's.
        text = f"{self.settings.sample.model_dump_json()} {view.beam}"
        place = (round(1e6 * value) % 2**32 for value in (view.scan_y_mm, view.rotator_deg))
        key = [self.settings.seed, stream, view.index, crc32(text.encode()), *place]
        return np.random.Generator(np.random.SFC64(key))

    def _jitter(self, view: View) -> Array:
        settings = self.settings
        return self._random(_JITTER, view).normal(0, settings.jitter_samples, settings.a_lines)

    def _scene(self, view: View, positions: slice) -> Scene:
        if not view.beam:
            return Scene()
        count = self.settings.positions
        x = (np.arange(count)[positions] + 0.5) / count - 0.5
        grid = Grid(x, self.settings.depths, view.scan_y_mm, view.rotator_deg, view.index)
        return self.settings.sample.scene(grid)

    def _render(self, view: View) -> Array:
        settings, receiver = self.settings, self._receiver
        frame = np.empty(self.format.shape, np.uint16)
        jitter = self._jitter(view).reshape(settings.positions, -1)
        visits = jitter.shape[1]
        scatterers, noise = self._random(_SPECKLE, view), self._random(_NOISE, view)
        block = max(1, _BLOCK_SAMPLES // settings.samples)
        slab = block * max(1, _SLAB_PIXELS // settings.depths // block)
        for start in range(0, settings.positions, slab):
            scene = self._scene(view, slice(start, start + slab))
            field = speckle(scene.medium, settings, scatterers) if scene.medium else None
            for x in range(start, min(start + slab, settings.positions), block):
                shifts = jitter[x : x + block]
                signals = [receiver.reflected(surface, shifts.T) for surface in scene.reflectors]
                if field is not None:
                    lines = field[..., x - start : x - start + block].swapaxes(2, 3).copy()
                    signals.append(receiver.scattered(lines, shifts.T))
                words = receiver.digitized(signals, shifts.ravel(), noise)
                frame[:, x * visits : (x + block) * visits] = words
        frame.flags.writeable = False
        return frame
