import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from stokesd.daemon import rigs
from stokesd.daemon.config import overlaid, parse_config
from stokesd.daemon.host import Host
from stokesd.protocol import Client
from tests.daemon.toy import Toy


@pytest.fixture
def toy(monkeypatch):
    rig = Toy()
    monkeypatch.setattr(rigs, "RIGS", (*rigs.RIGS, "toy"))
    monkeypatch.setitem(sys.modules, "stokesd.daemon.rigs.toy.rig", SimpleNamespace(RIG=rig))
    return rig


@pytest.fixture
def open_host(toy, tmp_path):
    """Opens a toy daemon in this process, with overrides by dotted key."""
    with ExitStack() as hosts:

        def open_host(overrides=None):
            values = {
                "rig": "toy",
                "stream": "tcp://127.0.0.1:*",
                "control": "tcp://127.0.0.1:*",
                "time_scale": 5,
                "threads": 2,
                "devices": {name: {"driver": "simulated"} for name in ("camera", "rotator")},
            }
            host = Host(parse_config(overlaid(values, overrides or {}), tmp_path))
            hosts.callback(host.close)
            hosts.callback(toy.gate.set)
            host.open()
            return host

        yield open_host


@pytest.fixture
def host(open_host):
    return open_host({"simulation.rate_hz": 40})


@pytest.fixture
def client(host):
    with Client(control=host.control.endpoint, timeout_s=60) as client:
        yield client
