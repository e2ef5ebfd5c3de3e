import random

import numpy as np
import pytest
import pyvisa
from pydantic import ValidationError

from stokesd.drivers.keysight import INFINIIUM, INFINIIVISION, family_of
from stokesd.drivers.kinds import DeviceFault, DeviceTimeout, Identity, Unsupported
from stokesd.drivers.scpi_digitizer import ScpiDigitizerSettings
from stokesd.sim.wire.catalog import SIMULATORS
from stokesd.sim.wire.server import WireServer
from tests.frames.lab import NEVER, SCOPES, ZERO, TellingBench, told


def first_frame(device):
    device.start()
    return device.read(NEVER)


@pytest.mark.parametrize("model", SCOPES)
def test_both_families_give_the_same_codes_whatever_bytes_the_block_holds(lab, model):
    lab.table.bench = bench = TellingBench(channels=2)
    assert b"\n" in bench.noise.tobytes()
    frame = first_frame(lab.opened(model))
    np.testing.assert_array_equal(frame.data[..., 5:], bench.noise[..., 5:])
    assert told(frame)["a_lines"] == list(range(16))


def test_channels_come_in_the_order_given(lab):
    lab.table.bench = bench = TellingBench(channels=2)
    frame = first_frame(lab.opened("infiniium", channels=(2, 1)))
    np.testing.assert_array_equal(frame.data[..., 5:], bench.noise[::-1, :, 5:])


def test_frames_are_marked_with_their_dead_time_and_measured_rate(lab):
    scope = lab.opened("scpi_digitizer", line_rate_hz=1000.0)
    first, second = first_frame(scope), scope.read(NEVER)
    assert first.meta["dead_time"] is True
    assert second.meta["dead_time_s"] > 0
    assert second.meta["line_rate_hz"] == pytest.approx(16 * 200)


@pytest.mark.parametrize("model", ["scpi_digitizer", "infiniium"])
def test_range_delay_and_level_reach_the_instrument(lab, model):
    noise = lab.table.bench.noise.astype(int) - ZERO
    wide = first_frame(lab.opened(model, "wide", input_range_v=0.8))
    np.testing.assert_allclose(wide.data[:, 5:].astype(int) - ZERO, noise[:, 5:] / 2, atol=16)
    late = first_frame(lab.opened(model, "late", trigger_delay_s=20e-9))
    np.testing.assert_array_equal(late.data[:, :-10].astype(int) - ZERO, noise[:, 10:])
    deaf = lab.opened(model, "deaf", trigger_level_v=4.0)
    deaf._settings = deaf._settings.model_copy(update={"timeout_s": 0.05})
    with pytest.raises(DeviceTimeout, match="trigger_level_v"):
        first_frame(deaf)


@pytest.mark.parametrize("model", ["scpi_digitizer", "infiniium"])
def test_missing_samples_are_never_passed_on(lab, model):
    scope = lab.opened(model)
    device = lab.servers["device"].device
    whole = device._samples

    def holed():
        codes = whole()
        codes[3, 100] = device.hole
        return codes

    device._samples = holed
    with pytest.raises(DeviceFault, match="missing samples"):
        first_frame(scope)


def test_firmware_that_repeats_one_segment_is_read_segment_by_segment(lab):
    scope = lab.opened("scpi_digitizer")
    device = lab.servers["device"].device
    whole = device._samples
    device._samples = lambda: np.repeat(whole()[:1], len(whole()), axis=0)
    assert told(first_frame(scope))["a_lines"] == list(range(16))


@pytest.mark.parametrize("before_first_frame", [False, True])
@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("CHANnel#:RANGe", 2.0),
        ("CHANnel#:OFFSet", 0.1),
        ("WAVeform:FORMat", "BYTE"),
        ("TIMebase:POSition", 300e-9),
    ],
)
def test_a_turned_knob_ends_the_series(lab, header, value, before_first_frame):
    scope = lab.opened("scpi_digitizer")
    if not before_first_frame:
        first_frame(scope)
    lab.servers["device"].device.put(header, value)
    with pytest.raises((DeviceFault, Unsupported), match=r"changed the settings|records from"):
        first_frame(scope)


def test_a_record_that_reaches_beyond_the_screen_is_cut_at_the_trigger_delay(lab):
    scope = lab.opened("scpi_digitizer", trigger_delay_s=20e-9)
    lab.servers["device"].device.put("TIMebase:RANGe", (256 + 2 * 50) / 500e6)
    data = first_frame(scope).data
    np.testing.assert_array_equal(data[:, :-10], lab.table.bench.noise[:, 10:])


def test_what_the_model_cannot_do_is_refused_with_what_it_can(lab):
    with pytest.raises(Unsupported, match="holds 250 segments, not 800"):
        lab.opened("infiniivision_2000", "a", a_lines=800)
    with pytest.raises(Unsupported, match="2e-09 s apart"):
        first_frame(lab.opened("scpi_digitizer", "b", sample_rate_hz=250e6))
    with pytest.raises(Unsupported, match=r"RANG.*-222"):
        lab.opened("infiniium", "c", input_range_v=100)
    with pytest.raises(Unsupported, match="gated_trigger_channel"):
        lab.opened("infiniium", "d", gated_trigger_channel=None).start_gated()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"clock": "k-clock"}, "no input for a k-clock"),
        ({"channels": [1, 1]}, "one or two inputs"),
        ({"channels": []}, "one or two inputs"),
        ({"trigger_channel": 2}, "both a trigger and a fringe"),
        ({"a_lines": 10**9}, "over the limit"),
    ],
)
def test_bad_settings_name_their_cause(values, message):
    with pytest.raises(ValidationError, match=message):
        ScpiDigitizerSettings(resource="TCPIP::127.0.0.1::1::SOCKET", **values)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("DSO-X 3034T", INFINIIVISION),
        ("MSO-X 6004A", INFINIIVISION),
        ("DSOX1204G", INFINIIVISION),
        ("MSO7104B", INFINIIVISION),
        ("MSO9404A", INFINIIUM),
        ("DSO90804A", INFINIIUM),
        ("DSOX92004A", INFINIIUM),
        ("MXR258A", INFINIIUM),
    ],
)
def test_models_are_sorted_into_families(model, family):
    assert family_of("scope", Identity("KEYSIGHT TECHNOLOGIES", model)) is family


@pytest.mark.parametrize(
    "identity",
    ["RIGOL TECHNOLOGIES,MSO7054,DS7A1,00.01", "KEYSIGHT TECHNOLOGIES,HD304MSO,MY1,10.1"],
)
def test_an_unknown_model_is_refused(lab, identity):
    scope = lab.device("scpi_digitizer")
    lab.servers["device"].device.identity = identity
    with pytest.raises(Unsupported, match=identity.split(",")[1]):
        scope.open(NEVER)


@pytest.mark.filterwarnings("ignore:It is not known whether this device support SCPI")
def test_pymeasure_drives_the_simulator(lab):
    keysight = pytest.importorskip("pymeasure.instruments.keysight")
    server = lab.enter_context(WireServer(SIMULATORS["scpi_digitizer"]("scope", lab.table)))
    ends = {"read_termination": "\n", "write_termination": "\n"}
    scope = keysight.KeysightDSOX1102G(server.resource, visa_library="@py", **ends)
    lab.callback(scope.adapter.close)
    scope.timebase_range = 1e-6
    scope.timebase_offset = 0.5e-6 + 1e-6
    scope.digitize("channel1")
    volts, preamble = scope.download_data("channel1", points=100)
    first = round(preamble["xorigin"] / preamble["xincrement"]) % 256
    codes = lab.table.bench.noise[0].take(range(first, first + 100), mode="wrap")
    known = (np.arange(first, first + 100) % 256) >= 5
    np.testing.assert_allclose(volts[known], (codes[known] - 32768.0) / 65536 * 0.8, atol=1e-6)
    assert (preamble["points"], scope.check_errors()) == (100, [])


@pytest.mark.parametrize(("model", "word"), [("scpi_digitizer", "H"), ("infiniium", "h")])
def test_pyvisa_reads_the_same_volts_from_either_family(lab, model, word):
    """As the guides have it: most significant byte first, and scaled by the preamble."""
    server = lab.enter_context(WireServer(SIMULATORS[model]("scope", lab.table)))
    scope = pyvisa.ResourceManager("@py").open_resource(server.resource, timeout=20000)
    lab.callback(scope.close)
    scope.read_termination = scope.write_termination = "\n"
    scope.query(":TIMebase:POSition 1e-6;:WAVeform:FORMat WORD;:DIGitize;*OPC?")
    *_, increment, origin, reference = map(float, scope.query(":WAV:PRE?").split(",")[:10])
    codes = scope.query_binary_values(":WAV:DATA?", word, is_big_endian=True, container=np.array)
    volts = (codes[5:256] - reference) * increment + origin
    np.testing.assert_allclose(volts, (lab.table.bench.noise[0, 5:] - 32768.0) / 81920, atol=1e-7)


@pytest.mark.parametrize("model", ["scpi_digitizer", "infiniium", "scpi_scanner", "socket_camera"])
def test_a_simulator_survives_mangled_requests(lab, model):
    device = SIMULATORS[model]("device", lab.table)
    device.power_on()
    rng = random.Random(1)
    seeds = [
        b":ACQ:MODE SEGM;SEGM:COUN 4;:SING;:WAV:SEGM:ALL ON;:WAV:PRE?;DATA?\n",
        b":SOUR1:DATA:ARB:DAC a,#216" + bytes(16) + b"\n:FUNC:ARB a;:FUNC ARB;:OUTP1 1;*TRG\n",
        b"EXPOSE 0.001\nSTART SINGLE\nFORMAT?\n",
    ]
    for _ in range(400):
        received = bytearray(rng.choice(seeds))
        for _ in range(rng.randrange(4)):
            received[rng.randrange(len(received))] = rng.choice(b"#019:;?, \n\xff.e-")
        while (request := device.take_request(received)) is not None:
            device.answer(request)
    assert b"SIM" in device.answer(b"ID?" if model == "socket_camera" else b"*IDN?")
