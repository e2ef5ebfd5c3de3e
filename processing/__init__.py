"""Arrays in, arrays out. No devices, sockets or files.

The main calls are here, and each sub-package has more. Each is imported when first used, so that a
daemon loads only its own rig's kernels.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stokesd.processing.oct import a_lines, b_scan, calibrate_mirrors
    from stokesd.processing.polarimetry import analyzer_rows, aolp, dolp, dop, ellipticity, stokes
    from stokesd.processing.psoct import cloude_pottier, decompose
    from stokesd.processing.random_matrix import ballistic, cnr, psnr
    from stokesd.processing.underwater import descatter

__all__ = [
    "a_lines",
    "analyzer_rows",
    "aolp",
    "b_scan",
    "ballistic",
    "calibrate_mirrors",
    "cloude_pottier",
    "cnr",
    "decompose",
    "descatter",
    "dolp",
    "dop",
    "ellipticity",
    "psnr",
    "stokes",
]

_HOMES = {
    "oct": ("a_lines", "b_scan", "calibrate_mirrors"),
    "polarimetry": ("analyzer_rows", "aolp", "dolp", "dop", "ellipticity", "stokes"),
    "psoct": ("cloude_pottier", "decompose"),
    "random_matrix": ("ballistic", "cnr", "psnr"),
    "underwater": ("descatter",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
