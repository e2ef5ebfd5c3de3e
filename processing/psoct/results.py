"""The images that a decomposition can give, and the object that holds them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stokesd.processing.psoct import layout as at


class _Output(NamedTuple):
    slot: int
    stack: int = 0
    """The length of its first axis; 0 for a plain image."""
    matrix: bool = False


OUTPUTS = {
    "entropy": _Output(at.ENTROPY),
    "retardation": _Output(at.RETARDATIONS),
    "optic_axis": _Output(at.OPTIC_AXIS),
    "local_jones": _Output(at.COMPONENTS, matrix=True),
    "diattenuation": _Output(at.DIATTENUATION),
    "axis_vector": _Output(at.AXIS_VECTOR, 3),
    "eigenvalues": _Output(at.PROBABILITIES, 4),
    "components": _Output(at.COMPONENTS, 4, matrix=True),
    "retardations": _Output(at.RETARDATIONS, 4),
    "expected_retardation": _Output(at.EXPECTED_RETARDATION),
    "samples": _Output(at.SAMPLES),
    "noise_entropies": _Output(at.NOISE_ENTROPIES, 4),
}
_ALL = OUTPUTS | {
    "dopu": _Output(at.DOPU),
    "state_angle": _Output(at.STATE_ANGLE),
    "snr": _Output(at.SNR, 2),
    "raw_eigenvalues": _Output(at.EIGENVALUES, 4),
}


def work_for(names: Iterable[str]) -> dict[str, Any]:
    """The fields of a `Plan` that turn on the stages that these outputs need."""
    wanted = set(names)
    axis = bool(wanted & {"optic_axis", "axis_vector", "diattenuation"})
    every = wanted & {"components", "retardations", "expected_retardation"}
    return {
        "entropy": bool(wanted & {"entropy", "eigenvalues", "expected_retardation"}),
        "states": bool(wanted & {"dopu", "snr", "state_angle"}),
        "components": 4 if every else int(axis or bool(wanted & {"retardation", "local_jones"})),
        "matrices": bool(wanted & {"local_jones", "components"}),
        "axis": axis,
    }


def allocate(
    names: Iterable[str], shape: tuple[int, ...]
) -> tuple[dict[str, NDArray[Any]], NDArray[np.int64]]:
    """Empty arrays by name, and for each image in them its address, slot and floats per pixel."""
    arrays, targets = {}, []
    for name in dict.fromkeys(names):
        slot, stack, matrix = _ALL[name]
        size = 8 if matrix else 1
        whole = (stack,) * bool(stack) + shape + (2, 2) * matrix
        array = arrays[name] = np.empty(whole, np.complex64 if matrix else np.float32)
        address = array.ctypes.data
        targets += [
            (address + i * array.strides[0], slot + i * size, size) for i in range(stack or 1)
        ]
    return arrays, np.array(targets, np.int64).reshape(-1, 3)


class Polarimetry(Mapping[str, NDArray[Any]]):
    """The outputs that were asked for, as attributes and by name. NaN means no usable signal."""

    entropy: NDArray[np.float32]
    """(x, z), from 0 for one Jones matrix to 1 for a wholly random one."""
    retardation: NDArray[np.float32]
    """(x, z): R1, double-pass over the separation, from 0 to pi."""
    optic_axis: NDArray[np.float32]
    """(x, z): the apparent fast axis, from 0 to pi."""
    local_jones: NDArray[np.complex64]
    """(x, z, 2, 2): L1, with unit Frobenius norm and a real, positive trace."""
    diattenuation: NDArray[np.float32]
    """(x, z): of L1, double-pass over the separation, from 0 to 1."""
    axis_vector: NDArray[np.float32]
    """(3, x, z): the fast axis as a unit vector (S1, S2, S3)."""
    eigenvalues: NDArray[np.float32]
    """(4, x, z): each component's corrected share of the power."""
    components: NDArray[np.complex64]
    """(4, x, z, 2, 2): L1 to L4."""
    retardations: NDArray[np.float32]
    """(4, x, z): R1 to R4."""
    expected_retardation: NDArray[np.float32]
    """(x, z): E(R)."""
    samples: NDArray[np.float32]
    """(x, z): the effective number of independent samples in the window."""
    noise_entropies: NDArray[np.float32]
    """(4, x, z): the noise entropy of column 1, of column 2, of 1 given 2, and of 2 given 1."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        vars(self).update(arrays)

    def __getattr__(self, name: str) -> Any:
        remedy = f"add {name!r} to outputs" if name in OUTPUTS else "there is no such output"
        raise AttributeError(f"{name} was not computed: {remedy}")

    def __getitem__(self, name: str) -> NDArray[Any]:
        array: NDArray[Any] = vars(self)[name]
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))
