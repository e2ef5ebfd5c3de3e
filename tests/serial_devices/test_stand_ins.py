"""Drivers, with only `driver` and `resource`, against stand-ins that know the least they can.

The stand-ins share nothing with the simulators, and answer only the published commands.
"""

import re
import socketserver
import struct
import threading
from contextlib import closing, contextmanager

import pytest

from stokesd.daemon.testing.wired import PATIENT_S, make_driver
from stokesd.drivers.kinds import DeviceFault
from tests.serial_devices.bench import NEVER


@contextmanager
def opened(driver, framing, answer):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            received = b""
            while data := self.request.recv(4096):
                received += data
                while found := re.match(framing, received, re.DOTALL):
                    received = received[found.end() :]
                    self.request.sendall(answer(found[1]))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.handle_request, daemon=True)
        thread.start()
        resource = f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        table = {"driver": driver, "resource": resource, "timeout_s": PATIENT_S}
        with closing(make_driver("it", table)) as device:
            device.open(NEVER)
            yield device
        thread.join()


@pytest.mark.parametrize(("after_set", "bare"), [(">", False), ("\r>", True)])
def test_kurios(after_set, bare):
    values = {"WL": "550.000", "BW": "2", "OM": "1", "ST": "2", "TP": "40.1"}
    fixed = {
        "*IDN?": "THORLABS KURIOS-WB1 SN-00012345 HW1.0 FW3.1 CN-00012346",
        "SP?": "WLmax=730.000\rWLmin=420.000",
    }

    def answer(request):
        text = request.decode()
        key, equals, value = text.rstrip("?").partition("=")
        if equals:
            values[key] = value
            return after_set.encode()
        if key in values:
            unconfirmed = bare and key in ("BW", "OM")
            return f"{'' if unconfirmed else key + '='}{values[key]}\r>".encode()
        return f"{fixed.get(text, 'CMD_NOT_DEFINED')}\r>".encode()

    with opened("kurios", rb"([^\r]*)\r", answer) as filter:
        assert filter.tune(612.5, NEVER) == 612.5 == float(values["WL"])


@pytest.mark.parametrize("otherwise", [b"0GS03", b"0GS00"])
def test_an_ell14_that_keeps_no_jog_step_is_trusted_until_it_moves_unasked(otherwise):
    unit = {"pulses": 1234}

    def answer(request):
        command, data = request[:2], request[2:]
        if command in (b"ho", b"ma"):
            unit["pulses"] = int(data, 16) + 1
        position = b"0PO%08X" % unit["pulses"]
        replies = {b"in": b"0IN0E1140050920201501016800023000", b"gs": b"0GS00"}
        replies |= {b"gj": b"0GJ00004600", b"gp": position, b"ho": position, b"ma": position}
        return replies.get(command, otherwise) + b"\r\n"

    with opened("elliptec", rb"\r?0(in|g[spj]|ho.|sv..|(?:ma|sj).{8})", answer) as rotator:
        assert rotator.move_to(45, NEVER) == pytest.approx(45, abs=0.003)
        assert unit["pulses"] == 0x4601
        unit["pulses"] = 0
        with pytest.raises(DeviceFault, match="lost its home"):
            rotator.angle_deg(NEVER)
        rotator.home(NEVER)
        assert rotator.move_to(90, NEVER) == pytest.approx(90, abs=0.003)


def test_k10cr1():
    kept = {0x0411: b"\1\0" + bytes(4), 0x0429: struct.pack("<HI", 1, 0x80000100)}
    kept[0x0005] = struct.pack("<i8s", 55000001, b"K10CR1").ljust(84, b"\0")

    def answer(request):
        (message,) = struct.unpack_from("<H", request)
        if message in (0x0413, 0x0440):
            kept[message + 1] = request[6:]
        elif message == 0x0453:
            kept[0x0411] = request[6:]
            return bytes.fromhex("64 04 0E 00 81 50") + request[6:] + bytes(8)
        elif message == 0x0443:
            kept[0x0429] = struct.pack("<HI", 1, 0x80000500)
            return bytes.fromhex("44 04 01 00 01 50")
        elif data := kept.get(message):
            return struct.pack("<2H2B", message + 1, len(data), 0x81, 0x50) + data
        return b""

    with opened("apt", rb"(....\x50.|..\x06\0\xd0.{7}|..\x0e\0\xd0.{15})", answer) as rotator:
        assert rotator.move_to(45, NEVER) == 45
        assert kept[0x0411] == bytes.fromhex("01 00 00 C0 5D 00")
