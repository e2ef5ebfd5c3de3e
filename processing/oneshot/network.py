"""Running a trained network with NumPy alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
_STRIP_VALUES = 1 << 17
_MAX_RADIUS = 128


class Weights(NamedTuple):
    """What training changes."""

    kernels: tuple[Any, ...]
    """Each `(out, k, k, in)`."""
    biases: tuple[Any, ...]
    direct: Any
    """`(4,)`: a path from each pixel straight to its own output."""


def correlate(xp: Any, image: Any, kernel: Any, dilation: int) -> Any:
    """One layer on `(in, ..., y, x)`, without padding. `xp` is NumPy or, for training, JAX's."""
    offsets = range(0, kernel.shape[1] * dilation, dilation)
    height, width = (side - offsets[-1] for side in image.shape[-2:])
    taps = [image[..., y : y + height, x : x + width] for y in offsets for x in offsets]
    return xp.tensordot(kernel.reshape(len(kernel), -1), xp.concatenate(taps), 1)


def _correlate_in_strips(xp: Any, image: Floats, kernel: Floats, dilation: int) -> Floats:
    """The same, with the taps kept in cache."""
    reach = (kernel.shape[1] - 1) * dilation
    out = np.empty((len(kernel), *(side - reach for side in image.shape[1:])), np.float32)
    rows = max(_STRIP_VALUES // (kernel[0].size * out.shape[2]), 8)
    for top in range(0, out.shape[1], rows):
        out[:, top : top + rows] = correlate(
            xp, image[:, top : top + rows + reach], kernel, dilation
        )
    return out


def _middle(larger: Any, smaller: Any) -> Any:
    edge = (larger.shape[-1] - smaller.shape[-1]) // 2
    return larger[..., edge : -edge or None, edge : -edge or None]


@dataclass(frozen=True)
class Network:
    """Convolutions from one image to four. Its output is a prior, and never a measurement."""

    weights: Weights
    dilations: tuple[int, ...]
    relu: bool
    """Between layers. A layer that keeps the number of channels then adds to its input."""
    offset: float
    scale: float
    """The layers see `(image - offset) / scale`, and their output is multiplied by `scale`."""

    @property
    def radius(self) -> int:
        """How far from a pixel the image still affects its estimate."""
        pairs = zip(self.weights.kernels, self.dilations, strict=True)
        return sum(int(kernel.shape[1]) // 2 * dilation for kernel, dilation in pairs)

    def forward(self, xp: Any, padded: Any, layer: Callable[..., Any] = correlate) -> Any:
        """`(4, ..., y, x)` from `(..., y, x)` images with `radius` more pixels on each side."""
        kernels, biases, direct = self.weights
        per_channel = (-1, *[1] * padded.ndim)
        values = image = ((padded - self.offset) / self.scale)[None]
        for index, dilation in enumerate(self.dilations):
            before, nonlinear = values, self.relu and index > 0
            values = layer(
                xp, xp.maximum(before, 0) if nonlinear else before, kernels[index], dilation
            )
            values += biases[index].reshape(per_channel)
            if nonlinear and len(values) == len(before):
                values += _middle(before, values)
        values += direct.reshape(per_channel) * _middle(image, values)
        values *= self.scale
        return values

    def estimate(self, image: ArrayLike) -> Floats:
        """The `(4, y, x)` estimate. It is NaN within `radius` of a NaN pixel."""
        shot = np.asarray(image, dtype=np.float32)
        if shot.ndim != 2 or shot.size == 0:
            raise ValueError(f"a shot must be one (y, x) image, not the shape {shot.shape}")
        padded = np.pad(shot, self.radius, "symmetric")
        estimate: Floats = self._merged().forward(np, padded, _correlate_in_strips)
        return estimate

    def _merged(self) -> Self:
        """Layers with no activation between them are one convolution: their impulse response."""
        if self.relu:
            return self
        size = 2 * self.radius + 1
        probes = np.zeros((2, 2 * size - 1, 2 * size - 1), np.float32)
        probes[1, size - 1, size - 1] = 1
        unlit, lit = replace(self, offset=0.0, scale=1.0).forward(np, probes).swapaxes(0, 1)
        kernel, bias = (lit - unlit)[:, ::-1, ::-1, None], unlit[:, 0, 0]
        return replace(self, weights=Weights((kernel,), (bias,), 0 * bias), dilations=(1,))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything, for a file."""
        kernels, biases, direct = self.weights
        arrays = {
            **{f"kernel_{index}": kernel for index, kernel in enumerate(kernels)},
            **{f"bias_{index}": bias for index, bias in enumerate(biases)},
            **{key: getattr(self, key) for key in ("dilations", "relu", "offset", "scale")},
        }
        return {key: np.asarray(value) for key, value in {**arrays, "direct": direct}.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The inverse of `arrays`. Raises ValueError unless they make a working network."""
        try:
            dilations = tuple(map(int, arrays["dilations"]))
            kernels, biases = (
                tuple(arrays[f"{part}_{i}"].astype(np.float32) for i in range(len(dilations)))
                for part in ("kernel", "bias")
            )
            weights = Weights(kernels, biases, arrays["direct"].astype(np.float32))
            scaling = float(arrays["offset"]), float(arrays["scale"])
            network = cls(weights, dilations, bool(arrays["relu"]), *scaling)
            if min(dilations) < 1 or network.radius > _MAX_RADIUS or not network.scale > 0:
                raise ValueError("its dilations or its scale are out of range")
            trial = network.estimate(np.ones((3, 3)))
            if trial.shape != (4, 3, 3) or not np.isfinite(trial).all():
                raise ValueError("it does not give four finite images")
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"the weights do not make a network ({error})") from error
        return network
