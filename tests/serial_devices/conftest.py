from contextlib import ExitStack, closing

import pytest

from tests.serial_devices.bench import Wired


@pytest.fixture
def wire():
    with ExitStack() as stack:
        yield lambda *simulator, **settings: stack.enter_context(
            closing(Wired(*simulator, **settings))
        )
