"""How kernels are compiled and cached."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Every fast-math flag but those that assume away NaN and infinity: NaN marks masked pixels.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
}


@cache
def _sources_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for source in sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")}):
        text = source.read_bytes()
        if b"processing.jit" in text or source.name == "jit.py":
            digest.update(text)
    return digest.hexdigest()[:12]


def kernel(function: F) -> F:
    """Compile `function` without the GIL, and cache it on disk.

    Numba's cache misses an edit to a callee in another file, so the cache entry is named after
    all kernel sources in the function's folder and in `processing` itself. A kernel therefore
    calls compiled code from those two folders only.
    """
    function.__qualname__ += "_" + _sources_digest(Path(inspect.getfile(function)).parent)
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: each process then compiles for itself.
        compiled.enable_caching()
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile per-pixel mathematics, which LLVM then merges into the calling kernel's loop."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))
