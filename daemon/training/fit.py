"""Training with JAX and optax, which nothing else in the daemon imports."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stokesd.daemon.training.examples import Crops
from stokesd.processing.oneshot import Network, Weights, fit_affine


class Architecture(NamedTuple):
    layers: tuple[tuple[int, int, int], ...]
    """The number, size and dilation of each layer's kernels."""
    relu: bool
    learning_rate: float


ARCHITECTURES = {
    "dl-m1": Architecture(((4, 1, 1), (4, 7, 1)), False, 0.01),
    "dl-m2": Architecture(((8, 3, 1), (4, 5, 1)), False, 0.01),
    "dilated": Architecture(
        ((12, 3, 1), (12, 3, 2), (12, 3, 4), (12, 3, 8), (4, 1, 1)), True, 0.005
    ),
}
BATCH = 7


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
    """Minimise the mean squared error with Adam. `advance` is called after each step."""
    try:
        import jax
        import jax.numpy as jnp
        import optax
    except ImportError as error:
        raise ValueError(
            "training needs JAX and optax: install stokesd with its `training` extra"
        ) from error

    network = untrained(ARCHITECTURES[name], data, rng)
    reach = network.radius
    if min(data.shots.shape[1:]) <= 2 * reach:
        raise ValueError(f"{name} needs images of more than {2 * reach + 4} pixels a side")
    rate = optax.warmup_cosine_decay_schedule(
        0.0, ARCHITECTURES[name].learning_rate, steps // 20, steps
    )
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))

    def loss(weights: Weights, shots: Any, truth: Any, usable: Any) -> Any:
        if not network.relu:  # The paper's models have no direct path.
            weights = weights._replace(direct=jnp.zeros(4))
        estimate = replace(network, weights=weights).merged(jnp).forward(jnp, shots)
        error = (estimate - truth) / network.scale
        return jnp.sum(usable * error**2) / jnp.maximum(usable.sum(), 1)

    def step(weights: Weights, state: Any, *batch: Any) -> Any:
        updates, state = optimizer.update(jax.grad(loss)(weights, *batch), state)
        return optax.apply_updates(weights, updates), state

    compiled = jax.jit(step)
    weights, state = network.weights, optimizer.init(network.weights)
    for _ in range(steps):
        chosen = rng.integers(len(data.shots), size=BATCH)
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
