import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from stokesd.daemon import rigs
from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.host import Host
from stokesd.protocol import Client
from tests.recording.rig import Memory


@pytest.fixture
def memory_rig(monkeypatch):
    monkeypatch.setattr(rigs, "RIGS", (*rigs.RIGS, "memory"))
    module = SimpleNamespace(RIG=Memory())
    monkeypatch.setitem(sys.modules, "stokesd.daemon.rigs.memory.rig", module)


@pytest.fixture
def daemon(memory_rig, tmp_path):
    """Opens a daemon in this process, with overrides by dotted key; gives it and a client."""
    with ExitStack() as opened:

        def daemon(overrides=None):
            values = {
                "rig": "memory",
                "stream": "tcp://127.0.0.1:*",
                "control": "tcp://127.0.0.1:*",
                "devices": {"camera": {"driver": "simulated"}},
            }
            host = Host(parse_config(overlaid(values, overrides or {}), tmp_path))
            opened.callback(host.close)
            host.open()
            return host, opened.enter_context(Client(control=host.control.endpoint, timeout_s=60))

        yield daemon
