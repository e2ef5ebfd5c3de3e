"""The plugin as a lab meets it: in a pytest run of its own."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w

from stokesd.daemon.device_lock import lock_device
from stokesd.sim.table import Table

EXAMPLES = Path(__file__).parents[2] / "examples"
PLUGIN = "stokesd.daemon.testing.plugin"
HARDWARE_SUITE = ("--pyargs", "stokesd.daemon.testing.hardware")


def run_pytest(folder, *arguments, fails_with=None):
    """Returns the counts of its last line."""
    (folder / "pytest.ini").touch()
    path = os.pathsep.join([str(folder), *map(os.path.abspath, filter(None, sys.path))])
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            PLUGIN,
            "-c",
            "pytest.ini",
            *map(str, arguments),
        ],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == bool(fails_with), done.stdout + done.stderr
    assert all(text in done.stdout for text in fails_with or ()), done.stdout
    summary = done.stdout.splitlines()[-1]
    return {word: int(count) for count, word in re.findall(r"(\d+) ([a-z]+)", summary)}


@pytest.fixture
def stand_in(stokesd_device, tmp_path):
    """A rotator on a table of its own plays the real one, and `rig.toml` points at it."""
    wired = stokesd_device("elliptec", table=Table(time_scale=1000))
    devices = {"camera": {"driver": "simulated"}, "rotator": wired.config}
    (tmp_path / "rig.toml").write_text(tomli_w.dumps({"rig": "lctf", "devices": devices}))
    return wired


def test_loading_it_imports_nothing_heavy():
    code = f"import sys, {PLUGIN}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "pydantic", "pyvisa", "zmq"} & set(loaded)


def test_without_the_opt_in_no_hardware_is_touched(stand_in, tmp_path):
    left_at_deg = stand_in.table.rotator_deg.value
    (tmp_path / "test_own.py").write_text(
        "import pytest\n"
        "from stokesd.daemon.testing.contracts import RotatorContract\n"
        "class TestOwn(RotatorContract):\n"
        "    @pytest.fixture\n"
        "    def device(self): raise AssertionError('it was reached')\n"
        "def test_mixed(stokesd_rig): stokesd_rig('lctf', hardware=['rotator'])\n"
    )
    assert set(run_pytest(tmp_path, *HARDWARE_SUITE, "test_own.py")) == {"skipped"}
    assert stand_in.table.rotator_deg.value == left_at_deg


def test_with_the_opt_in_the_suite_and_the_whole_example_run(stand_in, tmp_path):
    example = EXAMPLES / "test_my_rig.py"
    chosen = ["-k", "not none", "--stokesd-hardware=rig.toml"]
    counts = run_pytest(tmp_path, *HARDWARE_SUITE, example, *chosen)
    assert set(counts) == {"passed", "deselected"}
    assert counts["passed"] == 8 + 8 + 2


def test_a_contract_of_ones_own_needs_only_the_device_tables(stand_in, tmp_path):
    (tmp_path / "one.toml").write_text(tomli_w.dumps({"devices": {"rotator": stand_in.config}}))
    own = f"{EXAMPLES / 'test_my_rig.py'}::TestMyRotator"
    assert run_pytest(tmp_path, own, "--stokesd-hardware=one.toml") == {"passed": 8}


def test_a_device_that_is_held_or_simulated_is_refused(stand_in, tmp_path):
    left_at_deg = stand_in.table.rotator_deg.value
    (tmp_path / "test_own.py").write_text(
        "def test_mixed(stokesd_rig): stokesd_rig('lctf', hardware=['camera'])\n"
    )
    own = f"{EXAMPLES / 'test_my_rig.py'}::TestMyRotator"
    chosen = [own, "test_own.py", "-k", "not none", "--stokesd-hardware=rig.toml"]
    reasons = "is in use by another stokesd", "camera is simulated"
    held = lock_device("rotator", stand_in.config["resource"])
    try:
        counts = run_pytest(tmp_path, *HARDWARE_SUITE, *chosen, fails_with=reasons)
    finally:
        held.release()
    assert (counts["errors"], counts["failed"], counts.get("passed")) == (8 + 8, 1, None)
    assert stand_in.table.rotator_deg.value == left_at_deg


def test_the_example_package_adds_a_driver_through_its_entry_point(tmp_path):
    package = EXAMPLES / "driver_package"
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    installed = tmp_path / "flag_shutter-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: flag-shutter\nVersion: 1.0\n")
    ((group, points),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (installed / "entry_points.txt").write_text("\n".join(lines))
    assert run_pytest(tmp_path, package / "check_flag_shutter.py") == {"passed": 7}


def test_a_fault_at_a_chosen_frame_of_a_free_running_rig(stokesd_rig):
    rig = stokesd_rig("oct", {"simulation.a_lines": 32, "simulation.line_rate_hz": 1000})
    rig.inject("camera", "saturation", at=2)
    run = rig.record("raw", frames=4)
    clipped = [
        (frame == rig.bench.format.clip[1]).mean() > 0.01 for frame in run.recording["raw"][:]
    ]
    assert clipped == [False, False, True, False]
    with pytest.raises(ValueError, match=r"no device 'camra'.*camera"):
        rig.inject("camra", "stall")


def test_a_misspelt_simulator_or_setting_is_named(stokesd_device):
    with pytest.raises(ValueError, match="kurios"):
        stokesd_device("curios")
    with pytest.raises(ValueError, match="bandwith"):
        stokesd_device("kurios", bandwith="wide")


def test_the_tutorial_runs(tmp_path):
    page = (EXAMPLES.parent / "docs/testing.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "test_tutorial.py").write_text("\n\n".join(code))
    assert run_pytest(tmp_path) == {"passed": 2, "skipped": 8}
