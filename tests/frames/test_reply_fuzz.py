"""Mangled replies give a typed error or a well-formed result: never another exception or a hang."""

import random
from contextlib import suppress

import pytest

from stokesd.drivers.kinds import DeviceError
from stokesd.sim.table import Table
from tests.frames.lab import NEVER, TellingBench
from tests.frames.test_scanners import small_scan

_ODD = [b"", b"nan", b"inf", b"1e999", b"-1", b"0", b"9" * 30, b"#9", b",", b";", b"\xff", b"1.5"]


def mangled(reply, rng):
    """Keeps the line end, so that few cases have to wait for a time-out."""
    body = bytearray(reply[:-1])
    at = rng.randrange(min(len(body), 90))
    body[at : at + rng.randrange(1, 4)] = rng.choice(_ODD)
    return bytes(body) + reply[-1:]


@pytest.mark.parametrize("model", ["scpi_digitizer", "infiniium", "socket_camera", "scpi_scanner"])
def test_mangled_replies(lab, model):
    lab.table = Table(TellingBench(a_lines=2), time_scale=10)
    device = lab.device(model, timeout_s=0.03)
    simulator, rng = lab.servers["device"].device, random.Random(5)
    answer, mangles = simulator.answer, []

    def unreliable(request):
        reply = answer(request)
        reply = reply if isinstance(reply, bytes) else b"".join(reply)
        dull = b"ERR?" in request or b"ID" in request
        if reply and rng.random() < (0.002 if dull else 0.1):
            mangles.append(request)
            return mangled(reply, rng)
        return reply

    simulator.answer = unreliable
    while len(mangles) < 40:
        with suppress(DeviceError):
            device.open(NEVER)
            for _ in range(5):
                if model == "scpi_scanner":
                    device.play(small_scan(0.02), NEVER)
                    assert device.points_played(NEVER) >= 0
                else:
                    device.start()
                    assert device.read(NEVER).data.shape == device.format.shape
