"""What is particular to each driver."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import ValidationError

from stokesd.drivers.kinds import BadReply, DeviceFault, DeviceTimeout, Unsupported
from stokesd.drivers.registry import driver_names, find_driver
from tests.serial_devices.bench import NEVER, POSIX, ROTATORS


@pytest.mark.parametrize("simulator", ROTATORS)
@pytest.mark.parametrize(("zero_deg", "direction"), [(33.0, 1), (-12.5, -1), (350.0, -1)])
def test_zero_offset_and_direction_put_the_optic_at_the_angle(wire, simulator, zero_deg, direction):
    mounting = {"zero_deg": zero_deg, "direction": direction}
    wired = wire(simulator, time_scale=5000, options=mounting).open()
    for angle_deg in (0, 45, -51.7, 179.99, 360, 359.9999, 725):
        assert wired.driver.move_to(angle_deg, NEVER) == pytest.approx(angle_deg, abs=0.01)
        assert abs(math.remainder(wired.table.rotator_deg.value - angle_deg, 360)) < 0.01


@pytest.mark.parametrize("simulator", ROTATORS)
def test_the_planned_time_is_that_of_the_simulated_move(wire, simulator):
    wired = wire(simulator).open()
    moves = []
    move = wired.table.rotator_deg.move
    wired.table.rotator_deg.move = lambda to, duration_s=0: [
        moves.append(duration_s),
        move(to, duration_s),
    ]
    wired.driver.move_to(45, NEVER)
    assert max(moves) == pytest.approx(wired.driver.move_time_s(0, 45), rel=0.1)


def test_a_move_that_misses_twice_is_a_fault(wire):
    wired = wire("elliptec").open()
    wired.replace_reply(b"0gp", b"0PO00000003\r\n")
    with pytest.raises(DeviceFault, match=r"stopped -44.99\d degrees off"):
        wired.driver.move_to(45, NEVER)


def test_units_on_one_bus_move_independently_from_two_threads(wire):
    wired = wire("elliptec", terminal=POSIX, options={"addresses": "0A"}).open()
    second = wired.another("second", address=10)

    def sweep(driver, angles_deg):
        return [driver.move_to(angle_deg, NEVER) for angle_deg in angles_deg]

    with closing(second), ThreadPoolExecutor() as pool:
        assert second.open(NEVER).limits["address"] == "A"
        plans = [range(10, 60, 10), range(110, 160, 10)]
        for seen, plan in zip(pool.map(sweep, [wired.driver, second], plans), plans, strict=True):
            assert seen == pytest.approx(list(plan), abs=0.01)
    optics = wired.simulator.optics
    assert [optics["0"].value, optics["A"].value] == pytest.approx([50, 150], abs=0.01)
    wired.act(1)


def test_a_unit_that_is_absent_or_doubled_leaves_the_bus_working(wire):
    wired = wire("elliptec").open()
    with pytest.raises(Unsupported, match="twin: has the bus address 0, as does device"):
        wired.another("twin").open(NEVER)
    with wired.impatient(), pytest.raises(DeviceTimeout, match=r"^absent:"):
        wired.another("absent", address="7").open(NEVER)
    wired.act(1)


def test_apt_sets_its_own_speeds_and_needs_no_closing_message(wire):
    wired = wire("apt", options={"usable_defaults": False})
    wired.simulator.announces_ends = False
    wired.open().act(3)


def test_apt_passes_over_messages_that_nobody_asked_for(wire):
    wired = wire("kdc101", time_scale=50).open()
    wired.driver._send(bytes.fromhex("11 00 00 00 50 01"), NEVER)
    for step in range(6):
        wired.act(step)


def test_apt_reports_a_fault_notice(wire):
    wired = wire("apt").open()
    notice = bytes.fromhex("81 00 44 00 81 50 53 04 01 00") + b"Motor stalled".ljust(64, b"\0")
    wired.replace_reply(bytes.fromhex("92 04 00 00 50 01"), notice)
    with pytest.raises(DeviceFault, match="Motor stalled"):
        wired.driver.angle_deg(NEVER)


@pytest.mark.parametrize(
    ("simulator", "disguise", "settings", "complaint"),
    [
        ("apt", {"model": "KST101"}, {}, "unknown model 'KST101'"),
        ("apt", {}, {"speed_deg_s": 20}, "at most 10"),
        ("kdc101", {"stage_id": 2}, {}, "unknown stage"),
        ("elliptec", {"identity": "111170050920201501001C00000400"}, {}, "is an ELL17"),
        ("esp301", {"identity": "ESP100 Version 1.0"}, {}, "unknown model ESP100"),
        ("kurios", {"identity": "THORLABS KURIOS-ZZ9 SN-1 HW1 FW1 CN-1"}, {}, "unknown head ZZ9"),
        (
            "kurios",
            {"identity": "THORLABS KURIOS-WB1 SN-1 HW1 FW1 CN-1"},
            {"bandwidth": "narrow"},
            "no narrow mode",
        ),
        ("wasatch", {"model": "ELIIXA_16K"}, {}, "unknown sensor"),
        ("wasatch", {}, {"line_period_s": 1e-5, "exposure_s": 1e-5}, "line period allows"),
        ("fw102c", {}, {"slots_nm": {9: 500}}, "has 6 slots"),
    ],
)
def test_what_a_driver_does_not_know_is_refused(wire, simulator, disguise, settings, complaint):
    wired = wire(simulator, **settings)
    vars(wired.simulator).update(disguise)
    before_deg = wired.table.rotator_deg.value
    with pytest.raises(Unsupported, match=complaint):
        wired.open()
    assert wired.table.rotator_deg.value == before_deg


def test_a_kdc101_that_does_not_name_its_stage_takes_the_setting(wire):
    wired = wire("kdc101", stage="PRM1Z8")
    wired.simulator.stage_id = 0
    wired.open().act(1)


def test_esp_refuses_a_linear_axis_and_a_move_beyond_its_limits(wire):
    wired = wire("esp301").open()
    wired.simulator.values["SR"] = 165
    with pytest.raises(Unsupported, match="POSITIVE SOFTWARE LIMIT"):
        wired.driver.move_to(170, NEVER)
    wired.act(1)
    wired.simulator.values["SN"] = 2
    with pytest.raises(Unsupported, match="in degrees"):
        wired.open()


def test_kurios_waits_for_warm_up_but_not_for_ever(wire):
    with pytest.raises(DeviceTimeout, match="still warming up"):
        wire("kurios", time_scale=1e-3, settle_s=0, warm_up_timeout_s=0.05).open()
    assert wire("kurios", time_scale=10).open().identity.limits["temperature_c"] == 40


def test_kurios_waits_out_the_switching_time_by_default(wire):
    wired = wire("kurios", time_scale=1.01, settle_s=None)
    wired.simulator._on_since_s = -10
    wired.open().driver.tune(730, NEVER)
    assert wired.table.wavelength_nm.remaining_s == 0
    assert wired.driver.tune_time_s(420, 730) == 0.23


def test_kurios_notices_a_change_at_its_front_panel(wire):
    wired = wire("kurios", bandwidth="medium").open()
    assert wired.simulator.values["BW"] == 4
    wired.simulator.values["BW"] = 2
    with pytest.raises(DeviceFault, match="set by hand"):
        wired.driver.tune(500, NEVER)


def test_kurios_blocks_the_beam_for_dark_frames(wire):
    wired = wire("kurios").open()
    wired.driver.block_beam()
    wired.act(1)
    assert not wired.table.view(0, 0).beam
    assert not wired.driver.passes_beam(NEVER)
    wired.driver.pass_beam(NEVER)
    assert wired.table.view(0, 0).beam
    assert wired.simulator.values["BW"] == 8


def test_the_wheel_leaves_an_empty_slot_and_darkens_its_sensors(wire):
    wired = wire("fw102c", options={"slots_nm": {3: 532.0, 5: 633.0}}).open()
    assert wired.table.wavelength_nm.value == 532
    assert wired.simulator.values["sensors"] == 0
    with pytest.raises(Unsupported, match="It holds 532, 633 nm"):
        wired.driver.tune(600, NEVER)


def test_a_tripped_interlock_is_named(wire):
    wired = wire("sc10").open()
    wired.simulator.values["interlock"] = 1
    with pytest.raises(DeviceFault, match="interlock"):
        wired.driver.pass_beam(NEVER)


@pytest.mark.parametrize(("period", "exposure"), [(1000, 930), (20000, 15000)])
def test_wasatch_sets_its_timing_in_an_order_that_the_sensor_accepts(wire, period, exposure):
    timing = {"line_period_s": period * 1e-8, "exposure_s": exposure * 1e-8}
    wired = wire("wasatch", **timing, reverse_pixels=True, offset=-3)
    wired.simulator.registers["srce"] = 1
    wanted = {"tper": period, "tint": exposure, "revr": 1, "offs": -3, "srce": 0}
    assert wanted.items() <= wired.open().simulator.registers.items()


def test_a_flipped_bit_in_a_spectrum_fails_its_checksum(wire):
    wired = wire("ocean", lines=3).open()
    assert wired.driver.snap(NEVER).data.shape == (3, 1024)
    answer = wired.simulator.answer
    wired.simulator.answer = lambda request: answer(request).replace(b"\x10\x27", b"\x11\x27", 1)
    with pytest.raises(BadReply):
        wired.driver.snap(NEVER)


@pytest.mark.parametrize("resource", ["COM3", "/dev/ttyUSB0", "10.0.0.2:5025", ""])
def test_a_port_name_is_refused_with_the_resource_string_to_use(resource):
    with pytest.raises(ValidationError, match="COM3 is 'ASRL3::INSTR'"):
        find_driver("kurios").Settings(resource=resource)


@pytest.mark.parametrize("name", driver_names())
def test_every_registered_driver_loads_without_its_vendor_package(name):
    driver = find_driver(name)
    assert driver.kind
    assert driver.Settings.model_config["extra"] == "forbid"
