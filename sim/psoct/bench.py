"""The PS-OCT bench: it keeps a few rendered frames, so that streaming them costs nothing."""

from functools import lru_cache
from typing import Any

from stokesd.drivers.kinds import FrameFormat
from stokesd.sim.bench import View
from stokesd.sim.psoct.eye import Eye
from stokesd.sim.psoct.instrument import MID_SCALE, STEP, Instrument
from stokesd.sim.psoct.renderer import Renderer
from stokesd.sim.psoct.samples import Waveplate
from stokesd.sim.psoct.scene import Array
from stokesd.sim.psoct.settings import PsOctSimulation
from stokesd.sim.psoct.truth import Truth

_KEPT_BYTES = 100_000_000
_FIRST = View()


class PsOctBench:
    """Frames are `(channel, A-line, sample)`: H then V, unsigned, 12 bits at the left of 16."""

    def __init__(self, settings: PsOctSimulation | None = None) -> None:
        self.settings = settings = settings or PsOctSimulation()
        self.instrument = Instrument(settings)
        self._renderer = Renderer(self.instrument)
        room = max(1, _KEPT_BYTES // (4 * settings.a_lines * settings.samples))
        self._ring = min(settings.ring_frames, room)
        self._kept = lru_cache(1 if settings.independent_frames else room)(self._renderer.render)

    @property
    def format(self) -> FrameFormat:
        shape = (2, self.settings.a_lines, self.settings.samples)
        clip = (0, (2 * MID_SCALE - 1) * STEP)
        return FrameFormat(shape, "<u2", clip, acquisition={"gain": self.settings.gain})

    @property
    def frame_rate_hz(self) -> float:
        return self.settings.line_rate_hz / self.settings.a_lines

    def frame(self, view: View = _FIRST) -> Array:
        return self._kept(self._essence(view))

    def fill_ring(self) -> None:
        """Render the frames that repeat now, so that a run does not begin by falling behind."""
        for index in range(0 if self.settings.independent_frames else self._ring):
            self.frame(View(index))

    def truth(self, view: View = _FIRST) -> Truth:
        view = self._essence(view)
        scene = self._renderer.scene(view, slice(None))
        return Truth(self.instrument, scene, self._renderer.jitter(view))

    def with_sample(self, sample: object, **changes: Any) -> "PsOctBench":
        """The same instrument with another sample, and any other settings changed."""
        changed = {**dict(self.settings), "sample": sample, **changes}
        return PsOctBench(PsOctSimulation.model_validate(changed))

    def _essence(self, view: View) -> View:
        """The view without all that makes no difference to the frame."""
        sample = self.settings.sample
        index = view.index if self.settings.independent_frames else view.index % self._ring
        if not view.beam:
            return View(index, beam=False)
        if isinstance(sample, Eye):
            return View(index, scan_y_mm=round(view.scan_y_mm, 2))  # Within the spot.
        if isinstance(sample, Waveplate):
            return View(index, rotator_deg=view.rotator_deg)
        return View(index)
