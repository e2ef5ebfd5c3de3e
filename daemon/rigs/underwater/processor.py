"""From frames to the products of the `underwater` rig."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stokesd.daemon.acquisition import Acquisition, Product
from stokesd.daemon.rigs.underwater.series import Series
from stokesd.daemon.rigs.underwater.settings import UnderwaterProcessing
from stokesd.drivers.kinds import FrameFormat
from stokesd.processing.polarimetry import polarization, polarizer_rows
from stokesd.processing.underwater import Descatterer, decode_mosaic
from stokesd.processing.underwater.tiles import SMALLEST_TILE

log = logging.getLogger(__name__)

_IMAGE = ("y", "x")
_UNITS = {"stokes": "counts", "dolp": "", "aolp": "rad"}
_SPLIT_UNITS = {"descattered": "counts", "backscatter": "counts", "water": ""}


class UnderwaterProcessor:
    def __init__(
        self, settings: UnderwaterProcessing, format: FrameFormat, threads: int | None
    ) -> None:
        self._settings, self._threads = settings, threads
        mosaic = settings.polarizer == "mosaic"
        if mosaic and any(length % 2 for length in format.shape):
            raise ValueError(f"a mosaic frame has an even height and width, not {format.shape}")
        shape = tuple(length // (1 + mosaic) for length in format.shape)
        if min(shape) < SMALLEST_TILE:
            raise ValueError(f"images of {shape} pixels are too small to descatter")
        self._series = None if mosaic else Series(settings)
        self._saturation = settings.saturation_counts or (format.clip[1] if format.clip else None)
        self._descatter = Descatterer(settings.method, memory=settings.memory, threads=threads)
        self._mask = _rectangle(settings.background, shape) if settings.background else None
        self._failing = False
        self.refused: dict[str, str] = {}
        # With a rotated polarizer, any number of frames at other angles may lie in between.
        self.lookback = settings.memory - 1 if mosaic else None

    def process(self, acquisition: Acquisition, wanted: frozenset[str]) -> Iterator[Product]:
        # The noise that a recording tries out beforehand is no scene to warn about.
        self._failing |= "trial" in acquisition.meta
        if self._series is None:
            if wanted:
                yield from self._of_mosaic(acquisition.data, wanted)
        elif (shots := self._series.add(acquisition)) and wanted:
            images = np.stack([shot.acquisition.data for shot in shots])
            angles = [shot.angle_deg for shot in shots]
            sources = tuple(shot.acquisition.seq for shot in shots)
            yield from self._products(images, angles, self._saturation, wanted, sources)

    def warm(self, frame: NDArray[Any]) -> None:
        """Compile what frames of this type need."""
        wanted = frozenset(_UNITS)
        if self._series is None:
            list(self._of_mosaic(frame, wanted))
        else:
            list(self._products(np.stack([frame] * 3), (0, 60, 120), None, wanted, ()))
        polarized = np.ones((3, 2 * SMALLEST_TILE, 2 * SMALLEST_TILE), np.float32)
        polarized[1:] = 0.5
        Descatterer()(polarized, (0, 60, 120))

    def _of_mosaic(self, frame: NDArray[Any], wanted: frozenset[str]) -> Iterator[Product]:
        images = decode_mosaic(frame, saturation=self._saturation, threads=self._threads)
        return self._products(images, self._settings.mosaic_deg, None, wanted, ())

    def _products(
        self,
        images: NDArray[Any],
        angles_deg: Sequence[float],
        saturation: float | None,
        wanted: frozenset[str],
        sources: tuple[int, ...],
    ) -> Iterator[Product]:
        if dark := self._settings.dark_counts:
            images = images.astype(np.float32) - np.float32(dark)
            saturation = saturation and float(np.float32(saturation) - np.float32(dark))
        maps = polarization(
            images,
            polarizer_rows(angles_deg),
            wanted.intersection(_UNITS),
            saturation=saturation,
            threads=self._threads,
        )
        meta: dict[str, Any] = {"angles_deg": list(angles_deg)}
        for name in wanted.intersection(_UNITS):
            dims = ("component", *_IMAGE) if name == "stokes" else _IMAGE
            yield Product(name, maps[name], dims, _UNITS[name], meta, sources)
        if names := wanted.intersection(_SPLIT_UNITS):
            parts, diagnostics = self._split(maps["stokes"], angles_deg)
            for name in names:
                unit = _SPLIT_UNITS[name]
                yield Product(name, parts[name], _IMAGE, unit, meta | diagnostics, sources)

    def _split(
        self, stokes: NDArray[np.float32], angles_deg: Sequence[float]
    ) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """A scene that cannot be descattered gives NaN and the reason, and spares the rest."""
        meta: dict[str, Any] = {"method": self._settings.method}
        if self._settings.background:
            meta["background_region"] = list(self._settings.background)
        try:
            result = self._descatter(stokes, angles_deg, self._mask)
        except ValueError as error:
            if not self._failing:
                log.warning("descattered is NaN: %s", error)
            self._failing = True
            unknown = np.full(stokes.shape[1:], np.nan, np.float32)
            nowhere = np.zeros(unknown.shape, np.uint8)
            meta["problem"] = str(error)
            return {"descattered": unknown, "backscatter": unknown, "water": nowhere}, meta
        self._failing = False
        meta |= {
            "p": result.p,
            "d": result.d,
            "clipped_fraction": result.clipped_fraction,
            "background_texture": result.background_texture,
        }
        if result.uncertainty is not None:
            meta["uncertainty"] = result.uncertainty
        if result.k is not None:
            meta["k"] = result.k
        water = result.background.view(np.uint8)
        return {
            "descattered": result.target,
            "backscatter": result.backscatter,
            "water": water,
        }, meta


def _rectangle(box: Sequence[float], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    top, bottom, left, right = np.rint(np.multiply(box, np.repeat(shape, 2))).astype(int)
    if top == bottom or left == right:
        raise ValueError(f"processing.background covers no pixel of a {shape} image")
    mask = np.zeros(shape, bool)
    mask[top:bottom, left:right] = True
    return mask
