import os
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("STOKESD_REAL_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set STOKESD_REAL_DATA")
    return folder


@pytest.fixture
def threads_for_little_work(monkeypatch):
    """Kernels share out even the few rows of a test."""
    for threshold in (
        "oct.transform._SAMPLES_WORTH_A_THREAD",
        "psoct.moving._PIXELS_WORTH_A_THREAD",
    ):
        module, name = f"stokesd.processing.{threshold}".rsplit(".", 1)
        monkeypatch.setattr(import_module(module), name, 1)
