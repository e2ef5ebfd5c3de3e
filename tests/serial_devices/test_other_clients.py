"""Clients that other people wrote for the real devices drive the simulators.

Several are GPL or AGPL, so they are installed for these tests only. Each is given its port:
without one, some search for devices.
"""

from contextlib import closing
from io import BytesIO
from types import SimpleNamespace

import pytest
import serial

from tests.serial_devices.bench import needs_terminal
from tests.waiting import until

pytestmark = [needs_terminal, pytest.mark.filterwarnings("ignore")]


def path(wired):
    return str(wired.server.line.path)


def test_plico_tunes_the_kurios(wire):
    plico = pytest.importorskip("plico_motor_server.devices.KURIOSVB1_thorlabs")
    wired = wire("kurios", terminal=True)
    client = plico.TunableFilter("it", SimpleNamespace(port_name=lambda: path(wired)), 115200)
    client.move_to(1, 600)
    assert client.position(1) == 600
    assert "KURIOS-VB1" in str(client.get_id())
    assert until(lambda: wired.table.wavelength_nm.value == 600)
    client.disconnect()


def test_elliptec_turns_the_ell14(wire):
    elliptec = pytest.importorskip("elliptec")
    wired = wire("elliptec", terminal=True)
    with elliptec.Controller(path(wired), debug=False) as controller:
        client = elliptec.Rotator(controller, address="0", debug=False)
        client.home()
        client.set_angle(45)
        assert client.get_angle() == pytest.approx(45, abs=0.02)
    assert wired.table.rotator_deg.value == pytest.approx(45, abs=0.02)


def test_thorlabs_elliptec_turns_the_ell14(wire):
    thorlabs_elliptec = pytest.importorskip("thorlabs_elliptec")
    wired = wire("elliptec", terminal=True)
    with closing(thorlabs_elliptec.ELLx(serial_port=path(wired), x=14, device_id=0)) as client:
        client.home(blocking=True)
        client.move_absolute(45, blocking=True)
        until(lambda: client.get_position() == pytest.approx(45, abs=0.02))
    assert wired.table.rotator_deg.value == pytest.approx(45, abs=0.02)


@pytest.mark.parametrize("simulator", ["elliptec", "apt", "kdc101"])
def test_pylablib_turns_the_thorlabs_stages(wire, simulator):
    thorlabs = pytest.importorskip("pylablib.devices.Thorlabs")
    wired = wire(simulator, terminal=simulator == "elliptec")
    if simulator == "elliptec":
        client = thorlabs.ElliptecMotor(path(wired), addrs=[0])
    else:  # It takes its scale from what the simulator says it is.
        address = f"127.0.0.1:{wired.server.line.port}"
        client = thorlabs.KinesisMotor(("network", address), scale="stage")
    with closing(client):
        client.home()
        client.move_to(45)
        until(lambda: client.get_position() == pytest.approx(45, abs=0.02))
    assert wired.table.rotator_deg.value == pytest.approx(45, abs=0.02)


def test_thorlabs_apt_device_turns_the_kdc101(wire):
    apt = pytest.importorskip("thorlabs_apt_device")
    wired = wire("kdc101", terminal=True)
    with closing(apt.KDC101(serial_port=path(wired), home=False)) as client:
        client.home()
        until(lambda: client.status["homed"])
        client.move_absolute(86384)
        until(lambda: client.status["position"] == 86384)
    assert wired.table.rotator_deg.value == pytest.approx(45, abs=0.001)


def test_thorlabs_apt_protocol_decodes_every_apt_reply(wire):
    apt = pytest.importorskip("thorlabs_apt_protocol")
    wired = wire("apt").open()
    wired.act(1)
    route = {"dest": 0x50, "source": 1}
    asks = [
        apt.mot_req_poscounter,
        apt.mot_req_velparams,
        apt.mot_req_jogparams,
        apt.mot_req_genmoveparams,
        apt.mot_req_homeparams,
        apt.mot_req_statusupdate,
        apt.mot_req_dcstatusupdate,
        apt.mod_req_chanenablestate,
    ]
    requests = [apt.hw_req_info(**route), *(ask(**route, chan_ident=1) for ask in asks)]
    replies = BytesIO(b"".join(map(wired.simulator.answer, requests)))
    info, counter, velocity, _, _, homing, status, _, enabled = apt.Unpacker(replies, "raise")
    assert info.model_number.rstrip(b"\0") == b"K10CR1"
    assert counter.position == status.position == round(2 * 409600 / 3)
    assert (velocity.max_velocity, velocity.acceleration) == (73291090, 15020)
    assert (homing.home_dir, homing.limit_switch) == (2, 1)
    assert status.homed
    assert enabled.enabled


def test_pymeasure_turns_the_esp(wire):
    newport = pytest.importorskip("pymeasure.instruments.newport")
    wired = wire("esp301", terminal=True)
    ends = {"write_termination": "\r", "read_termination": "\r\n", "timeout": 20_000}
    client = newport.ESP300(wired.server.resource, visa_library="@py", **ends)
    with closing(client.adapter):
        client.x.enable()
        client.x.home()
        client.x.wait_for_stop()
        client.x.position = 45
        client.x.wait_for_stop()
        assert client.x.position == 45
        assert client.errors == []
    assert wired.table.rotator_deg.value == pytest.approx(45)


def test_instrumentkit_reads_the_esp(wire):
    instruments = pytest.importorskip("instruments")
    wired = wire("esp301", terminal=True).open()
    wired.act(2)
    wired.driver.close()
    client = instruments.newport.NewportESP301.open_serial(path(wired), 19200, timeout=20)
    with client._file._conn:
        assert float(client.axis[0].position.rescale("deg")) == 3


def test_instrumentkit_sets_up_the_sc10(wire):
    instruments = pytest.importorskip("instruments")
    wired = wire("sc10", terminal=True)
    client = instruments.thorlabs.SC10.open_serial(path(wired), 9600, timeout=20)
    client.prompt = "> "  # As later versions of it have.
    with client._file._conn:
        client.mode = client.Mode.manual
        assert client.name.startswith("THORLABS SC10")
        assert (client.mode, client.closed, client.interlock) == (client.Mode.manual, True, False)


def test_seabreeze_reads_the_ocean_spectrometer(wire):
    protocol = pytest.importorskip("seabreeze.pyseabreeze.protocol")
    wired = wire("ocean", terminal=True)

    class Transport(pytest.importorskip("seabreeze.pyseabreeze.types").PySeaBreezeTransport):
        """Its protocol layer on a serial line, for which it has no transport of its own."""

        def write(self, data):
            return port.write(data)

        def read(self, size=None, timeout_ms=None):
            return port.read(size or 64)

    with serial.Serial(path(wired), timeout=20) as port:
        Transport.__abstractmethods__ = frozenset()  # Those that find USB devices.
        transport = Transport()
        client = protocol.OBPProtocol(transport)
        assert client.query(0x00000100) == b"SIM00001"
        assert client.send(0x00110010, 1234)
        assert client.query(0x00101100) == (1234).to_bytes(2, "little") * 1024
