"""Each driver under each fault: the truth or a typed error, and then the next action works."""

import itertools
import math
import random
import threading
from contextlib import suppress

import pytest

from stokesd.daemon.testing.wired import PATIENT_S
from stokesd.drivers.kinds import (
    BadReply,
    DeviceDisconnected,
    DeviceError,
    DeviceFault,
    DeviceTimeout,
    Interrupted,
)
from tests.serial_devices.bench import ALL, NEVER, POSIX, ROTATORS, needs_terminal
from tests.waiting import until


def reopen(wired):
    def opened():
        wired.driver.close()
        with suppress(DeviceDisconnected):
            return wired.open()

    until(opened)


def read_back(wired):
    """A request that is answered at once."""
    driver = wired.driver
    return {
        "filter": lambda: driver.wavelength_nm(NEVER),
        "rotator": lambda: driver.angle_deg(NEVER),
        "shutter": lambda: driver.passes_beam(NEVER),
        "spectrometer": lambda: driver.set_exposure(2e-5, NEVER),
        "camera": lambda: driver.snap(NEVER),
    }[driver.kind]()


@pytest.mark.parametrize("simulator", ALL)
@pytest.mark.parametrize("fault", ["silence", "late_reply"])
def test_a_missing_reply_is_a_time_out_and_is_never_taken_for_the_next(wire, simulator, fault):
    wired = wire(simulator, terminal=POSIX).open()
    wired.act(0)
    wired.inject(fault, duration_s=600)
    with wired.impatient(0.03), pytest.raises(DeviceTimeout, match=r"^device: did not answer"):
        read_back(wired)
    if fault == "late_reply":
        threading.Timer(0.02, wired.table.faults.clear).start()  # It comes after the next request.
    else:
        wired.table.faults.clear()  # On a busy machine the time can be up before the fault strikes.
    for step in (1, 2, 3):
        wired.act(step)


@pytest.mark.parametrize("simulator", ALL)
def test_replies_in_pieces_change_nothing(wire, simulator):
    wired = wire(simulator, terminal=POSIX)
    wired.inject("split_reply", count=None)
    wired.open().act(1)


@pytest.mark.parametrize("simulator", ALL)
@pytest.mark.parametrize("fault", ["garbage", "reset", "disconnect"])
def test_a_fault_at_any_point_of_an_action_gives_the_truth_or_an_error(wire, simulator, fault):
    wired = wire(simulator, time_scale=2000).open()
    struck, errors = wired.table.faults.struck, 0
    for at in itertools.count():
        wired.act(0)
        wired.inject(fault, at=at, duration_s=0)
        try:
            with wired.impatient(0.1):
                wired.act(1, check=fault == "garbage" or simulator != "ocean")
        except DeviceError as error:
            assert error.device == "device"  # noqa: PT017
            errors += 1
        wired.table.faults.clear()
        if fault != "garbage" or simulator in ROTATORS:
            reopen(wired)
        if len(struck) <= at or at > 20:
            break
    assert errors or (fault == "reset" and simulator in ("fw102c", "wasatch", "ocean"))
    wired.act(2)


@needs_terminal
@pytest.mark.parametrize("simulator", ALL)
def test_unplugging_is_told_from_a_time_out_and_reopening_restores_the_state(wire, simulator):
    wired = wire(simulator, terminal=True).open()
    wired.act(4)
    before = read_back(wired)
    wired.inject("disconnect", duration_s=0.05)
    with pytest.raises(DeviceDisconnected):
        read_back(wired)
    reopen(wired)
    if simulator == "ocean":
        assert read_back(wired).data[0, 0] == before.data[0, 0]
    else:
        assert read_back(wired) == pytest.approx(before, abs=0.02)
    wired.act(1)


@pytest.mark.parametrize("simulator", [name for name in ALL if name not in ("kurios", "wasatch")])
def test_a_stall_is_an_error_and_the_next_action_works(wire, simulator, monkeypatch):
    wired = wire(simulator).open()
    wired.act(0)
    wired.inject("stall")
    with monkeypatch.context() as patch, wired.impatient():
        patch.setattr(wired.driver, "_travel_s", lambda _: 0.01, raising=False)
        with pytest.raises((DeviceFault, DeviceTimeout)):
            wired.act(1)
    wired.table.faults.clear()
    reopen(wired)
    wired.act(3)


@pytest.mark.parametrize("simulator", ROTATORS)
def test_a_rotator_that_lost_its_home_is_not_trusted_until_homed(wire, simulator):
    wired = wire(simulator).open()
    wired.driver.move_to(40, NEVER)
    wired.inject("reset")
    for use in (wired.driver.angle_deg, lambda cancel: wired.driver.move_to(10, cancel)) * 2:
        with pytest.raises(DeviceFault, match="lost its home"):
            use(NEVER)
    assert wired.table.rotator_deg.value == pytest.approx(40, abs=0.02)
    wired.driver.home(NEVER)
    wired.act(1)


@pytest.mark.parametrize("simulator", [*ROTATORS, "fw102c", "kurios"])
def test_an_interrupted_move_ends_the_wait_and_the_next_is_right(wire, simulator):
    settings = {"settle_s": 0.3} if simulator == "kurios" else {}
    wired = wire(simulator, time_scale=3 if simulator == "elliptec" else 10, **settings).open()
    cancel, answer, driver = threading.Event(), wired.simulator.answer, wired.driver

    def cancel_on_setting_off(request):
        if request.startswith((b"0ma", b"\x53\x04", b"1PA", b"pos=", b"WL=")):
            cancel.set()
        return answer(request)

    wired.simulator.answer = cancel_on_setting_off
    with pytest.raises(Interrupted):
        driver.move_to(300, cancel) if driver.kind == "rotator" else driver.tune(600, cancel)
    if simulator in ("apt", "kdc101", "esp301"):
        until(lambda: wired.table.rotator_deg.remaining_s == 0)
        assert abs(math.remainder(wired.table.rotator_deg.value - 300, 360)) > 1
    wired.act(1)


@pytest.mark.parametrize("simulator", ALL)
def test_a_dead_device_is_named_and_its_port_released(wire, simulator):
    wired = wire(simulator, terminal=POSIX)
    wired.inject("silence", count=None)
    with wired.impatient(0.03), pytest.raises(DeviceTimeout, match=r"^device: .*power, cable"):
        wired.open()
    wired.table.faults.clear()
    wired.open().act(1)


@pytest.mark.parametrize("fault", ["silence", "garbage", "disconnect"])
@pytest.mark.parametrize("at", [0, 1, 2])
def test_the_shutter_closes_through_a_fault_and_never_toggles_back_open(wire, fault, at):
    wired = wire("sc10").open()
    wired.act(1)
    wired.inject(fault, at=at, duration_s=0)
    with wired.impatient(0.4 if fault == "silence" else PATIENT_S):
        wired.driver.block_beam()
    assert wired.table.faults.struck
    assert wired.table.shutter.value == 0


@pytest.mark.parametrize("at", [2, 3])
def test_a_shutter_whose_opening_failed_is_closed_again(wire, at):
    wired = wire("sc10").open()
    wired.inject("garbage", at=at)
    with pytest.raises(DeviceError):
        wired.driver.pass_beam(NEVER)
    assert wired.table.shutter.value == 0


def test_closing_the_connection_blocks_the_beam_or_says_that_it_could_not(wire, caplog):
    wired = wire("sc10").open()
    wired.act(1)
    wired.driver.close()
    assert wired.table.shutter.value == 0
    wired.open().act(1)
    wired.inject("silence", count=None)
    with wired.impatient(0.03):
        wired.driver.close()
    assert "The beam may still pass" in caplog.text


def test_a_saturated_spectrum_is_at_the_announced_limit(wire):
    wired = wire("ocean").open()
    wired.inject("saturation")
    assert wired.driver.snap(NEVER).data.min() == wired.driver.format.clip[1]


@pytest.mark.parametrize("simulator", ["esp301", "fw102c", "wasatch", "kurios"])
def test_a_storm_of_late_and_lost_replies_gives_no_wrong_value(wire, simulator):
    """These answer in bare numbers, so that nothing but the order tells one reply from another."""
    wired = wire(simulator, time_scale=1e4).open()
    rng = random.Random(simulator)
    for step in range(15):
        for fault in rng.choices(["late_reply", "late_reply", "silence"], k=2):
            wired.inject(fault, at=rng.randrange(12), duration_s=rng.uniform(0.005, 0.05))
        with wired.impatient(0.02), suppress(DeviceTimeout, BadReply):
            wired.act(step)
    assert wired.table.faults.struck
