"""One frame from one view, in pieces that keep memory bounded."""

from zlib import crc32

import numpy as np

from stokesd.sim.bench import View
from stokesd.sim.psoct.fields import speckle
from stokesd.sim.psoct.instrument import Instrument
from stokesd.sim.psoct.receiver import Receiver
from stokesd.sim.psoct.scene import Array, Grid, Scene

_SLAB_PIXELS = 2**19
"""Of the sample that is held at once."""
_BLOCK_SAMPLES = 2**15
"""Of one channel that are worked on at once, so that they stay in the processor's cache."""
_JITTER, _SPECKLE, _NOISE = 1, 2, 3


class Renderer:
    def __init__(self, instrument: Instrument) -> None:
        self._settings = instrument.settings
        self._receiver = Receiver(instrument)

    def _random(self, stream: int, view: View) -> np.random.Generator:
        # Other samples and positions get other noise: a background frame must not share a scan's.
        text = f"{self._settings.sample.model_dump_json()} {view.beam}"
        place = (round(1e6 * value) % 2**32 for value in (view.scan_y_mm, view.rotator_deg))
        key = [self._settings.seed, stream, view.index, crc32(text.encode()), *place]
        return np.random.Generator(np.random.SFC64(key))

    def jitter(self, view: View) -> Array:
        settings = self._settings
        return self._random(_JITTER, view).normal(0, settings.jitter_samples, settings.a_lines)

    def scene(self, view: View, positions: slice) -> Scene:
        if not view.beam:
            return Scene()
        count = self._settings.positions
        x = (np.arange(count)[positions] + 0.5) / count - 0.5
        grid = Grid(x, self._settings.depths, view.scan_y_mm, view.rotator_deg, view.index)
        return self._settings.sample.scene(grid)

    def render(self, view: View) -> Array:
        settings, receiver = self._settings, self._receiver
        frame = np.empty((2, settings.a_lines, settings.samples), np.uint16)
        jitter = self.jitter(view).reshape(settings.positions, -1)
        visits = jitter.shape[1]
        scatterers, noise = self._random(_SPECKLE, view), self._random(_NOISE, view)
        block = max(1, _BLOCK_SAMPLES // settings.samples)
        slab = block * max(1, _SLAB_PIXELS // settings.depths // block)
        for start in range(0, settings.positions, slab):
            scene = self.scene(view, slice(start, start + slab))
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
