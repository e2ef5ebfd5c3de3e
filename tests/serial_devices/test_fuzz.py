"""Mangled replies give typed errors, and mangled requests do not bring a simulator down."""

import random
from contextlib import suppress

import pytest

from stokesd.drivers.kinds import DeviceError, Interrupted
from stokesd.sim.table import Table
from stokesd.sim.wire.catalog import SIMULATORS
from tests.serial_devices.bench import ALL, ExposureMeter

ODDITIES = [b"nan", b"inf", b"-", b"1e99", b"9" * 5000, b"\xb2", b"\0", b">", b"\r", b"\xff" * 4]


def mangled(data, rng):
    start = rng.randrange(len(data) + 1)
    inserted = rng.choice([*ODDITIES, b"", *(rng.randbytes(1) for _ in range(6))])
    return data[:start] + inserted + data[start + rng.choice([0, 1, len(inserted)]) :]


@pytest.mark.parametrize("simulator", ALL)
def test_drivers_raise_only_device_errors(wire, simulator):
    patient = {"step_s": 0.005} if simulator == "fw102c" else {}
    wired = wire(simulator, time_scale=1e5, **patient)
    rng, answer, countdown, errors = random.Random(simulator), wired.simulator.answer, 0, 0

    def sometimes_mangled(request):
        nonlocal countdown
        reply = answer(request)
        countdown -= bool(reply)
        return mangled(reply, rng) if reply and countdown == 0 else reply

    wired.simulator.answer = sometimes_mangled
    for attempt in range(40):
        countdown = attempt % 20 + 1
        try:
            with wired.impatient(0.02):
                wired.open().act(attempt, check=False)
        except DeviceError:
            errors += 1
        wired.driver.close()
    assert errors
    countdown = -1
    wired.open().act(1)


@pytest.mark.parametrize("simulator", ALL)
def test_simulators_survive_any_request(wire, simulator):
    wired = wire(simulator, time_scale=1e5)
    heard = wired.overhear()
    wired.open().act(1)
    requests = [request + rng_end for request in heard for rng_end in (b"", b"\r")]
    device = SIMULATORS[simulator]("it", Table(ExposureMeter(), 1e9))
    device.power_on()
    rng, received, answered = random.Random(simulator), bytearray(), 0
    for _ in range(1500):
        received += mangled(rng.choice(requests), rng)
        while (request := device.take_request(received)) is not None:
            with suppress(Interrupted):
                answered += bool(device.answer(request) + device.unrequested())
    assert answered > 20
