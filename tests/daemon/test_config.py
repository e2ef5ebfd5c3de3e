import os
import tempfile
import tomllib

import pytest

from stokesd.daemon.cli.control import parse_assignments
from stokesd.daemon.config import load_config, parse_config
from stokesd.daemon.device_lock import lock_device
from stokesd.daemon.devices import Devices
from stokesd.daemon.rigs import RIGS, find_rig
from stokesd.drivers.kinds import Unsupported

CAMERA = '\n[devices.camera]\ndriver = "simulated"\n'


@pytest.fixture
def load(toy, tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "rig.toml"
        path.write_bytes(text.encode(encoding))
        return load_config(path)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "rig: Field required"),
        ('rig = "psocr"', "did you mean 'psoct'"),
        ('rig = "toy"\nstrem = "x"', "strem: unknown key; did you mean 'stream'"),
        ('rig = "toy"\nproducts = ["entropy"]', "no product 'entropy'"),
        ('rig = "toy"\nstream = "7810"', "not an endpoint"),
        ('rig = "toy"\ninsecure = "no"', "insecure: Input should be a valid boolean"),
        (
            'rig = "toy"\n[processing]\nGain = 2',
            "processing.Gain: unknown key; did you mean 'gain'",
        ),
        ('rig = "toy"\n[processing]\ngain = 1,5', r"(?s)line 3.*gain = 1,5.*decimal points"),
        ('rig = "toy"\n[simulation]\nkeys = "k"\ninsecure = true', "move keys, insecure above"),
        ('rig = "toy"\n[processing]\n[processing]', "may appear only once"),
        ('rig = "toy"\nproducts = 3', "products: must be a list"),
        ('My rig\nrig = "toy"', "(?s)line 1.*My rig"),
        ('rig = "toy"\n[devices.a]\ndriver = "kurioss"', "devices.a.driver.*did you mean 'kurios'"),
        ('rig = "toy"\n[devices.a]\ndriver = "kurios"', "devices.a.resource: Field required"),
        ('rig = "toy"\n[devices.a]\ndriver = "simulated"', "devices.a.kind"),
        ('rig = "toy"\n[devices.a]', "devices.a.driver: missing"),
        ("a = " + "[" * 5000, "nests too deeply"),
        ("#" * (2**20 + 1), "larger than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_configuration_names_its_fault(load, text, message):
    with pytest.raises(ValueError, match=message) as caught:
        load(text)
    assert "rig.toml" in str(caught.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "192.0.2.1", "[::]", "eth0", "127.0.0.1;0.0.0.0"])
@pytest.mark.parametrize("key", ["stream", "control"])
def test_only_loopback_is_allowed_unless_it_is_said_to_be_insecure(load, key, host):
    text = f'rig = "toy"\n{key} = "tcp://{host}:7810"\n'
    with pytest.raises(ValueError, match="insecure = true"):
        load(text)
    assert load(text + "insecure = true").insecure


def test_a_file_from_windows_loads_and_its_paths_start_from_its_folder(load, tmp_path):
    text = 'rig = "TOY"\n[calibration]\nfile = "c.npz"\n[processing]\ngain = 1.5' + CAMERA
    config = load(text.replace("\n", "\r\n"), "utf-8-sig")
    assert config == load(text)
    assert (config.processing.gain, config.calibration.file) == (1.5, tmp_path / "c.npz")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        load(text, "utf-16")


@pytest.mark.parametrize("devices", ["", CAMERA + CAMERA.replace("camera", "digitizer")])
def test_a_rig_has_one_source_of_frames(load, devices):
    with pytest.raises(ValueError, match="exactly one"):
        Devices(load('rig = "toy"' + devices))


@pytest.mark.parametrize("name", RIGS)
def test_each_template_is_valid_and_no_topic_is_a_prefix_of_another(name, tmp_path):
    rig = find_rig(name)
    assert parse_config(tomllib.loads(rig.template()), tmp_path).rig == name
    topics = [*rig.products, "events"]
    assert [(a, b) for a in topics for b in topics if a != b and b.startswith(a)] == []


def test_values_as_people_type_them():
    typed = [
        "a=7,5",
        "b = [7, 5]",
        "c=True",
        "d=eye",
        r"e=C:\c.npz",
        "f=None",
        "g=[raw,jones]",
        "h=1e-3",
    ]
    expected = [[7, 5], [7, 5], True, "eye", r"C:\c.npz", None, ["raw", "jones"], 0.001]
    assert list(parse_assignments(typed).values()) == expected


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (
            "TCPIP0::localhost::1::SOCKET",
            "tcpip::127.0.0.1::1::socket",
            "TCPIP::localhost::2::SOCKET",
        ),
        (
            "TCPIP::127.0.0.1::INSTR",
            "TCPIP0::127.0.0.1::hislip0::INSTR",
            "TCPIP::127.0.0.1::gpib0,5",
        ),
        ("USB0::0x0957::0x17A4::M1::INSTR", "USB::2391::6052::M1::0::INSTR", "USB::2391::6052::M2"),
        ("ASRL93::INSTR", "ASRLCOM93", "ASRL94::INSTR"),
    ],
)
def test_a_device_is_locked_under_any_spelling(one, same, other, monkeypatch, tmp_path):
    held = lock_device("filter", one)
    if os.name == "posix":
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(Unsupported, match="in use by another stokesd"):
        lock_device("filter", same)
    lock_device("filter", other).release()
    held.release()
    lock_device("filter", same).release()
