"""Fitting models: linear ones exactly, and others with JAX and optax, which only this imports."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stokesd.daemon.training.examples import Crops
from stokesd.processing.oneshot import Network, Weights, fit_affine


class Architecture(NamedTuple):
    layers: tuple[tuple[int, int, int], ...]
    """The number, size and dilation of each layer's kernels."""
    relu: bool


ARCHITECTURES = {
    "dl-m1": Architecture(((4, 1, 1), (4, 7, 1)), False),
    "dl-m2": Architecture(((8, 3, 1), (4, 5, 1)), False),
    "dilated": Architecture(((12, 3, 1), (12, 3, 2), (12, 3, 4), (12, 3, 8), (4, 1, 1)), True),
}
_BATCH = 7
_LEARNING_RATE = 0.005


def affine_of(data: Crops) -> Any:
    """The affine baseline of the usable pixels."""
    usable = np.isfinite(data.shots) & np.isfinite(data.stokes).all(axis=0)
    return fit_affine(data.shots[usable], data.stokes[:, usable])


def fit(
    name: str,
    data: Crops,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[], object] = lambda: None,
) -> Network:
    """Minimise the mean squared error. A model with activations takes `steps` batches of Adam,
    and calls `advance` after each."""
    network = untrained(ARCHITECTURES[name], data, rng)
    if min(data.shots.shape[1:]) <= 2 * network.radius:
        raise ValueError(f"{name} needs images of more than {2 * network.radius + 4} pixels a side")
    return _descend(network, data, steps, rng, advance) if network.relu else _solve(network, data)


def _solve(network: Network, data: Crops) -> Network:
    """Two layers with no activation are one convolution, whose best weights are a linear fit."""
    reach = network.radius
    size = 2 * reach + 1
    terms = size * size + 1
    moments = np.zeros((terms + 4, terms + 4))
    for shot, truth in zip(data.shots, data.stokes.swapaxes(0, 1), strict=True):
        wanted = truth[:, reach:-reach, reach:-reach].reshape(4, -1)
        taps = sliding_window_view(shot - network.offset, np.subtract(shot.shape, size - 1))
        constant = np.full(wanted.shape[1], network.scale)
        table = np.vstack([taps.reshape(size * size, -1), constant, wanted])
        if not (usable := np.isfinite(table.sum(axis=0))).all():
            table = table[:, usable]
        moments += table @ table.T
    if moments[terms - 1, terms - 1] == 0:
        raise ValueError("the training sweeps have no patch free of saturated or dark pixels")
    solution = np.linalg.lstsq(moments[:terms, :terms], moments[:terms, terms:], 1e-9)[0]
    whole = solution[:-1].T.reshape(4, size, size)

    # The first layer makes shifted copies of the image, and the second takes a part for each.
    first, second = map(np.zeros_like, network.weights.kernels)
    for channel, (y, x) in enumerate(product({0, first.shape[1] - 1}, repeat=2)):
        part = whole[:, y : y + second.shape[1], x : x + second.shape[1]]
        first[channel, y, x], second[..., channel] = 1, part
        part[:] = 0
    biases = network.weights.biases[0], solution[-1].astype(np.float32)
    return replace(
        network, weights=network.weights._replace(kernels=(first, second), biases=biases)
    )


def _descend(
    network: Network,
    data: Crops,
    steps: int,
    rng: np.random.Generator,
    advance: Callable[[], object],
) -> Network:
    try:
        import jax
        import jax.numpy as jnp
        import optax
    except ImportError as error:
        raise ValueError(
            "this model needs JAX and optax: install stokesd with its `training` extra"
        ) from error

    reach = network.radius
    rate = optax.warmup_cosine_decay_schedule(0.0, _LEARNING_RATE, steps // 20, steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))

    def loss(weights: Weights, shots: Any, truth: Any, usable: Any) -> Any:
        estimate = replace(network, weights=weights).forward(jnp, shots)
        error = (estimate - truth) / network.scale
        return jnp.sum(usable * error**2) / jnp.maximum(usable.sum(), 1)

    def step(weights: Weights, state: Any, *batch: Any) -> Any:
        updates, state = optimizer.update(jax.grad(loss)(weights, *batch), state)
        return optax.apply_updates(weights, updates), state

    compiled = jax.jit(step)
    weights, state = network.weights, optimizer.init(network.weights)
    for _ in range(steps):
        chosen = rng.integers(len(data.shots), size=_BATCH)
        shots, truth = data.shots[chosen], data.stokes[:, chosen, reach:-reach, reach:-reach]
        usable = np.isfinite(truth).all(axis=0)
        shots, truth = np.nan_to_num(shots, nan=network.offset), np.nan_to_num(truth)
        weights, state = jax.block_until_ready(compiled(weights, state, shots, truth, usable))
        advance()
    return replace(network, weights=jax.tree.map(np.asarray, weights))


def untrained(architecture: Architecture, data: Crops, rng: np.random.Generator) -> Network:
    """Random inner layers and a silent last one. A direct path starts as the affine fit."""
    offset, scale = float(np.nanmean(data.shots)), float(np.nanstd(data.shots))
    if not scale > 0:
        raise ValueError("the training sweeps show nothing but one uniform value")
    kernels, inputs = [], 1
    for count, size, _ in architecture.layers:
        adds = architecture.relu and count == inputs
        spread = (0.1 if adds else 1) / np.sqrt(size * size * inputs)
        kernels.append(rng.normal(0, spread, (count, size, size, inputs)).astype(np.float32))
        inputs = count
    kernels[-1][:] = 0
    gains, offsets = affine_of(data)
    biases = [np.zeros(len(kernel), np.float32) for kernel in kernels]
    biases[-1][:] = (gains * offset + offsets) / scale
    weights = Weights(tuple(kernels), tuple(biases), np.float32(gains * architecture.relu))
    dilations = tuple(dilation for _, _, dilation in architecture.layers)
    return Network(weights, dilations, architecture.relu, offset, scale)
