import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ["daemon", "drivers", "processing", "protocol", "sim"]


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"stokesd/{p.relative_to(source).as_posix()}" for p in source.rglob("*.*")}
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(site)
    script = "from stokesd.daemon import cli; print(cli.__file__); cli.main()"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "init", "psoct"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        text=True,
    )
    assert printed.startswith(str(site))
    assert 'rig = "psoct"' in printed
