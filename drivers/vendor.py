"""Vendors' packages, which are optional and imported only when a device opens."""

import importlib
import warnings
from typing import Any

from stokesd.drivers.kinds import Unsupported


def vendor_module(device: str, module: str, extra: str) -> Any:
    """Import `module`, or say how to get it."""
    try:
        # SWIG modules warn as they load, and crash the process if warnings are errors.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return importlib.import_module(module)
    except ImportError as error:
        raise Unsupported(
            device,
            f"its driver needs {module.partition('.')[0]} ({error})",
            f'In the stokesd folder, run: pip install ".[{extra}]"',
        ) from error
    except (OSError, RuntimeError) as error:
        raise Unsupported(
            device, f"{module} did not load ({error})", "Install the vendor's own driver software"
        ) from error
