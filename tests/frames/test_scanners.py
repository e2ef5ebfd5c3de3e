"""The galvos' limits hold at start, stop and fault, as the simulated galvos themselves saw it."""

from contextlib import suppress
from inspect import signature
from threading import Event

import numpy as np
import pytest
from pydantic import ValidationError

from stokesd.daemon.scan_pattern import ScanPattern, ScanPlan
from stokesd.drivers.kinds import DeviceError, DeviceFault, Interrupted, Unsupported
from stokesd.drivers.registry import find_driver
from stokesd.drivers.scpi_scanner import FADE_STEP_V
from stokesd.sim.galvos import Galvos
from stokesd.sim.wire.catalog import SIMULATORS
from stokesd.sim.wire.server import WireServer
from tests.frames.lab import LIMITS, NEVER
from tests.waiting import until

SCANNERS = ["scpi_scanner", "nidaqmx_scanner"]


def small_scan(size_mm=0.5, rate_hz=1e4, **pattern):
    shape = {"pattern": "raster", "lines": 4, "width_mm": size_mm, "height_mm": size_mm}
    pattern = ScanPattern(**shape | {"center_mm": (size_mm, -size_mm)} | pattern)
    return ScanPlan(pattern, 100, rate_hz).continuous(0)


def assert_parked_within_limits(lab, model):
    galvos = Galvos.on(lab.table)
    assert galvos.motion is None
    np.testing.assert_allclose(galvos.command_mm, 0, atol=1e-9)
    assert galvos.peak_mm <= LIMITS["max_volts"]
    assert galvos.fastest_mm_per_s <= LIMITS["max_slew_v_per_s"]
    assert galvos.largest_jump_mm <= (FADE_STEP_V if model == "scpi_scanner" else 0) + 1e-6


@pytest.mark.parametrize("model", SCANNERS)
def test_the_galvos_follow_the_path_and_park_gently(lab, model):
    scanner, scan = lab.opened(model, volts_per_mm=(2.0, -1.0)), small_scan()
    scanner.play(scan, NEVER)
    motion = Galvos.on(lab.table).motion
    np.testing.assert_allclose(motion.path_mm, scan.path_mm * [[2], [-1]], atol=1e-4)
    assert (motion.period, motion.gated) == (scan.period, scan.gated)
    scanner.play(small_scan(0.3), NEVER)
    scanner.close()
    assert_parked_within_limits(lab, model)


@pytest.mark.parametrize("model", SCANNERS)
@pytest.mark.parametrize(
    ("scan", "message"),
    [
        (small_scan(4.0), "over max_volts"),
        (small_scan(2.0, rate_hz=1e5), "max_slew_v_per_s"),
        (small_scan(4.0, rate_hz=1e3, center_mm=(3.015, 0)), "its flyback need"),
    ],
)
def test_a_scan_beyond_the_limits_moves_nothing(lab, model, scan, message):
    with pytest.raises(Unsupported, match=message):
        lab.opened(model).play(scan, NEVER)
    assert Galvos.on(lab.table).peak_mm == 0


@pytest.mark.parametrize("model", SCANNERS)
@pytest.mark.parametrize("limit", LIMITS)
def test_limits_have_no_defaults(model, limit):
    with pytest.raises(ValidationError, match=f"{limit}\n  Field required"):
        find_driver(model).Settings()


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        *(("scpi_scanner", fault) for fault in ("garbage", "disconnect", "stall", "reset")),
        *(("nidaqmx_scanner", fault) for fault in ("disconnect", "stall", "overflow")),
    ],
)
def test_limits_hold_through_a_fault_and_the_next_scan_works(lab, model, fault):
    scanner = lab.opened(model)
    scanner.play(small_scan(), NEVER)
    lab.table.faults.inject("device", fault, duration_s=0.02)
    with pytest.raises(DeviceError, match=r"^device: "):
        until(lambda: scanner.points_played(NEVER) < 0)
    until(lambda: suppressed(scanner.open, NEVER))
    assert_parked_within_limits(lab, model)
    scanner.play(small_scan(), NEVER)
    scanner.park()
    assert_parked_within_limits(lab, model)


def suppressed(call, *args):
    with suppress(DeviceError):
        return call(*args)


@pytest.mark.parametrize("fault", ["silence", "late_reply", "garbage"])
def test_a_fault_in_the_middle_of_a_fade_causes_no_jump(lab, fault):
    scanner = lab.opened("scpi_scanner")
    scanner.play(small_scan(), NEVER)
    link = scanner._scpi.link
    patient, link._settings = link._settings, link._settings.model_copy(update={"timeout_s": 0.1})
    lab.table.faults.inject("device", fault, at=15, duration_s=0.3)
    with pytest.raises(DeviceError):
        scanner.park()
    link._settings = patient
    scanner.open(NEVER)
    assert_parked_within_limits(lab, "scpi_scanner")


def test_an_interrupted_fade_in_fades_out_again(lab):
    scanner, cancel = lab.opened("scpi_scanner"), Event()
    simulator = lab.servers["device"].device
    changed = simulator.changed

    def interrupt_half_way(header):
        changed(header)
        if Galvos.on(lab.table).peak_mm > 0.3:
            cancel.set()

    simulator.changed = interrupt_half_way
    with pytest.raises(Interrupted):
        scanner.play(small_scan(), cancel)
    assert_parked_within_limits(lab, "scpi_scanner")


def test_a_generator_that_another_process_left_scanning_is_faded_out(lab):
    crashed = lab.opened("scpi_scanner")
    crashed.play(small_scan(), NEVER)
    crashed._scpi.link.write_urgently(b"NONSENSE THAT STAYS IN THE ERROR QUEUE\n")
    crashed._scpi.close()
    successor = type(crashed)("successor", crashed._settings)
    lab.callback(successor.close)
    successor.open(NEVER)
    assert_parked_within_limits(lab, "scpi_scanner")


def test_a_board_that_was_left_at_a_voltage_ramps_from_there(lab):
    scanner = lab.device("nidaqmx_scanner")
    Galvos.on(lab.table).follow(np.linspace([0, 0], [3, -4], 1000, axis=1), 1e3)
    scanner.open(NEVER)
    assert_parked_within_limits(lab, "nidaqmx_scanner")
    assert lab.library.open_tasks == 0


def test_a_board_that_cannot_measure_its_outputs_parks_by_its_count(lab):
    measuring = lab.device("nidaqmx_scanner")
    lab.library.measures_outputs = False
    with pytest.raises(DeviceFault, match="read_back = false"):
        measuring.open(NEVER)
    scanner = lab.opened("nidaqmx_scanner", read_back=False)
    scanner.play(small_scan(), NEVER)
    scanner.park()
    assert_parked_within_limits(lab, "nidaqmx_scanner")
    scanner.play(small_scan(), NEVER)
    lab.table.faults.inject("device", "disconnect", duration_s=0)
    with pytest.raises(DeviceFault, match="unknown voltages"):
        scanner.park()


def test_the_generator_refuses_what_its_sync_output_cannot_gate(lab):
    with pytest.raises(Unsupported, match="bidirectional"):
        lab.opened("scpi_scanner").play(small_scan(bidirectional=True), NEVER)


def test_a_waveform_with_swapped_bytes_is_never_played(lab):
    scanner = lab.opened("scpi_scanner")
    simulator = lab.servers["device"].device
    simulator.changed = lambda header: simulator.put("FORMat:BORDer", "SWAP")
    with pytest.raises(DeviceFault, match="test waveform"):
        scanner.play(small_scan(), NEVER)
    assert Galvos.on(lab.table).peak_mm == 0


def test_a_one_channel_generator_is_refused(lab):
    scanner = lab.device("scpi_scanner")
    lab.servers["device"].device.identity = "Agilent Technologies,33511B,SIM1,5.0"
    with pytest.raises(Unsupported, match="33511B"):
        scanner.open(NEVER)


def test_pymeasure_drives_the_generator(lab):
    agilent = pytest.importorskip("pymeasure.instruments.agilent")
    server = lab.enter_context(WireServer(SIMULATORS["scpi_scanner"]("generator", lab.table)))
    ends = {"read_termination": "\n", "write_termination": "\n"}
    generator = agilent.Agilent33500(server.resource, visa_library="@py", timeout=20000, **ends)
    lab.callback(generator.adapter.close)
    channel = generator.ch_1
    channel.frequency = 250
    channel.data_arb("ramp", list(np.linspace(1, -1, 8)), data_format="float")
    channel.arb_file, channel.shape, channel.amplitude, channel.output = "ramp", "ARB", 2, True
    assert (channel.shape, channel.frequency, generator.check_errors()) == ("ARB", 250, [])
    assert Galvos.on(lab.table).command_mm[0] == pytest.approx(2), "twice what 50 ohms would get"


def test_the_stand_in_has_the_signatures_of_nidaqmx(lab):
    nidaqmx = pytest.importorskip("nidaqmx")
    from nidaqmx.task import OutStream, Task, Timing, collections

    groups = [getattr(collections, f"{kind}ChannelCollection") for kind in ("AO", "AI", "CO", "DO")]
    lab.device("nidaqmx_scanner")
    task = nidaqmx.Task()
    for name in {name for name in vars(type(task)) if not name.startswith("_")}:
        real = next(
            getattr(c, name) for c in (Task, Timing, OutStream, *groups) if hasattr(c, name)
        )
        if callable(real):
            ours, theirs = signature(getattr(task, name)).parameters, signature(real).parameters
            assert [each for each in theirs if each in ours] == list(ours)


def test_a_daq_shutter_can_pass_on_low_and_reports_a_lost_board(lab):
    shutter = lab.opened("nidaqmx_shutter", passes_when="low")
    assert lab.library.line_high
    shutter.pass_beam(NEVER)
    assert not lab.library.line_high
    lab.table.faults.inject("device", "disconnect", duration_s=0)
    with pytest.raises(DeviceError, match="-88709"):
        shutter.block_beam()
    shutter.close()
    assert lab.library.line_high


def test_a_generator_that_was_left_inverted_does_not_mirror_the_scan(lab):
    scanner = lab.device("scpi_scanner")
    generator = lab.servers["device"].device
    generator.put("OUTPut#:POLarity", "INV", 2)
    scanner.open(NEVER)
    assert (generator.get("OUTPut#:POLarity", 2), generator.get("OUTPut:SYNC")) == ("NORM", 0)
