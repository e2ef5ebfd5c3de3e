"""Drivers and simulators against bytes from real units, manuals and other people's encoders."""

import pytest

from stokesd.drivers.kinds import DeviceFault
from stokesd.sim.table import Table
from stokesd.sim.wire.catalog import SIMULATORS
from tests.serial_devices.bench import NEVER

REAL_ELL14 = b"0IN0E1140050920201501016800023000\r\n"


def test_the_identity_of_a_real_ell14(wire):
    wired = wire("elliptec")
    wired.replace_reply(b"0in", REAL_ELL14)
    identity = wired.open().identity
    assert (identity.serial, identity.firmware, identity.simulated) == ("11400509", "15", False)
    assert identity.limits["resolution_deg"] == 360 / 143360


def test_an_ell14_is_sent_the_captured_move(wire):
    wired = wire("elliptec")
    requests = wired.overhear()
    wired.open().driver.move_to(45, NEVER)
    assert [r for r in requests if r[1:3] in (b"ho", b"ma")] == [b"0ho0", b"0ma00004600"]


@pytest.mark.parametrize(
    ("reply", "pulses"),
    [
        (b"0PO00004601", 17921),
        (b"0PO00000003", 3),
        (b"0POFFFFFFFB", -5),
        (b"0POFFFDD74C", -141492 + 143360),
        (b"0BS00\r\n0BO00000100\r\n0PO00000003", 3),
    ],
)
def test_captured_ell14_positions(wire, reply, pulses):
    wired = wire("elliptec").open()
    wired.replace_reply(b"0gp", reply + b"\r\n")
    assert wired.driver.angle_deg(NEVER) == pytest.approx(pulses * 360 / 143360, abs=1e-9)


def test_ell14_status_codes_are_hexadecimal(wire):
    wired = wire("elliptec").open()
    wired.replace_reply(b"0gp", b"0GS0D\r\n")
    with pytest.raises(DeviceFault, match="over-current"):
        wired.driver.angle_deg(NEVER)


@pytest.mark.parametrize(
    ("simulator", "messages"),
    [
        (
            "apt",
            [
                "05 00 00 00 50 01",
                "10 02 01 01 50 01",
                "43 04 01 00 50 01",
                "53 04 06 00 D0 01 01 00 00 C0 5D 00",
                "13 04 0E 00 D0 01 01 00 00 00 00 00 AC 3A 00 00 52 55 5E 04",
                "92 04 00 00 50 01",
                "65 04 01 02 50 01",
            ],
        ),
        ("kdc101", ["53 04 06 00 D0 01 01 00 70 51 01 00"]),
    ],
)
def test_apt_reference_messages(wire, simulator, messages):
    wired = wire(simulator)
    requests = wired.overhear()
    wired.open().driver.move_to(45, NEVER)
    wired.driver._halt()
    wired.driver.angle_deg(NEVER)
    assert {bytes.fromhex(message) for message in messages} <= set(requests)


@pytest.mark.parametrize("hyphen", ["-", ""])
def test_both_forms_of_the_kurios_identity(wire, hyphen):
    wired = wire("kurios")
    wired.simulator.identity = f"THORLABS KURIOS-VB1 SN{hyphen}00001234 HW1.0 FW3.1 CN{hyphen}0005"
    requests = wired.overhear()
    identity = wired.open().identity
    assert (identity.serial, identity.firmware, identity.simulated) == ("00001234", "3.1", False)
    wired.replace_reply(b"WL=600.000", b"\r>")  # The manual leaves this line end open.
    assert wired.driver.tune(600, NEVER) == 600
    assert not [request for request in requests if request[:2] in (b"CL", b"VA", b"SD")]


@pytest.mark.parametrize(
    ("simulator", "asked", "reply", "firmware"),
    [
        ("esp301", b"VE?", b"ESP301 Version 1.1.1 16/01/14\r\n", "1.1.1"),
        ("esp301", b"VE?", b"ESP300 Version 3.09 05/04/05\r", "3.09"),
        ("sc10", b"id?", b"id?\rTHORLABS SC10 VERSION 1.0\r> ", "1.0"),
        (
            "fw102c",
            b"*idn?",
            b"*idn?\rTHORLABS FW102C/FW212C Filter Wheel version 1.04\r> ",
            "1.04",
        ),
    ],
)
def test_greetings_of_real_units(wire, simulator, asked, reply, firmware):
    wired = wire(simulator)
    wired.replace_reply(asked, reply)
    identity = wired.open().identity
    assert (identity.firmware, identity.simulated) == (firmware, False)
    wired.act(1)


DIALOGUES = {
    "kurios": [
        (b"SP?\r", b"WLmax=730.000\rWLmin=420.000\r>"),
        (b"WL=600\r", b">"),
        (b"WL?\r", b"WL=600.000\r>"),
        (b"OH?\r", b"OH=271\r>"),
        (b"\r", b"CMD_NOT_DEFINED\r>"),
    ],
    "varispec": [
        (b"I1\r", b"I1\r"),
        (b"W 550.000\rW?\r", b"W 550.000\rW?\rW 550.000\r"),
        (b"junk\x1bW 900\rW?\r", b"W 900\rW?\rW*\r"),
        (b"@", b"@\x61"),
        (b"R1\r@", b"R1\r@\x41"),
    ],
    "elliptec": [
        (b"\x070gs\r\n", b"0GS00\r\n"),
        (b"0ma00\r0gv", b"0GV64\r\n"),
        (b"5in", b""),
        (b"0zz", b"0GS03\r\n"),
        (b"0ca2", b"2GS00\r\n"),
    ],
    "esp301": [(b"1SN?\r", b"7\r\n"), (b"1PA5\rTE?\r", b"113\r\n"), (b"TE?\r", b"0\r\n")],
    "fw102c": [(b"trig?\r", b"trig?\r0\r> "), (b"pos=2\r", b"pos=2\r> ")],
}


@pytest.mark.parametrize("simulator", DIALOGUES)
def test_simulators_give_the_documented_replies(simulator):
    device = SIMULATORS[simulator]("it", Table(time_scale=1e6))
    device.power_on()
    for sent, expected in DIALOGUES[simulator]:
        received = bytearray(sent)
        requests = iter(lambda received=received: device.take_request(received), None)
        assert b"".join(map(device.answer, requests)) == expected
