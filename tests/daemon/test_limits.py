"""Input past a limit is refused by a daemon that has little memory to spare."""

import msgpack
import psutil
import pytest
import zmq

from stokesd.daemon.launch import DaemonProcess
from stokesd.protocol import CommandError

SPARE_BYTES = 2**30

TOO_MUCH = {
    "psoct": [
        ("set", {"simulation.a_lines": 10**9}),
        ("set", {"simulation.samples": 2**30}),
        ("set", {"window": [10**9 + 1, 10**9 + 1]}),
        ("set", {"depths": 10**9}),
        ("set", {"acquisition.scan.lines": 10**9, "acquisition.scan.pattern": "raster"}),
        ("record", {"frames": 10**9, "burst": True}),
        ("record_history", {"seconds": 1e9}),
    ],
    "lctf": [
        ("sweep", {"plan": {"wavelengths_nm": "420:730:1e-9"}}),
        ("sweep", {"plan": {"wavelengths_nm": "1:2000:1," * 50_000}}),
        ("sweep", {"plan": {"repeats": 10**12}}),
    ],
}


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="cannot cap memory here")
@pytest.mark.parametrize("rig", TOO_MUCH)
def test_it_is_refused_under_a_memory_cap(rig, tmp_path):
    with (
        DaemonProcess("demo", rig, "--no-viewer", cwd=tmp_path) as daemon,
        daemon.client() as client,
    ):
        client.stop()
        process = psutil.Process(daemon.process.pid)
        cap = process.memory_info().vms + SPARE_BYTES
        process.rlimit(psutil.RLIMIT_AS, (cap, cap))
        for name, args in TOO_MUCH[rig]:
            with pytest.raises(CommandError) as refusal:
                client.command(name, args)
            assert refusal.value.code == "invalid", (name, refusal.value)
        with zmq.Context.instance().socket(zmq.DEALER) as socket:
            socket.linger = 0
            socket.connect(daemon.control)
            with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
                socket.send(msgpack.packb({"cmd": "status", "args": {"a": bytes(50 * 2**20)}}))
                assert monitor.poll(60_000)
                socket.disable_monitor()
        assert client.status().revision == 0
