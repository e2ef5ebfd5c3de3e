import pytest

from tests.frames.lab import Lab


@pytest.fixture
def lab(monkeypatch):
    with Lab(monkeypatch) as lab:
        yield lab
