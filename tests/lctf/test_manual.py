import re
from pathlib import Path

import numpy as np
import pytest

from stokesd.daemon.rigs.lctf.rig import RIG
from tests.lctf.rigs import in_process

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join((DOCS / page).read_text("utf-8") for page in ("sweeps.md", "rigs/lctf.md"))


@pytest.mark.parametrize("table", [RIG.Processing, RIG.Acquiring, RIG.Simulation])
def test_every_key_is_in_the_manual(table):
    assert [key for key in table.model_fields if not re.search(f"`{key}[` ]", MANUAL)] == []


def test_the_manuals_scripts_run(tmp_path):
    script, plain = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    with in_process(tmp_path, simulation__shape=(48, 64), time_scale=200) as (host, _):
        names = {}
        exec(script.replace("Client()", f"Client(control={host.control.endpoint!r})"), names)
    assert names["cube"].shape == (18, 4, 48, 64)
    assert names["s3"].shape == (48, 64)
    alone = {"path": names["started"].recording}
    exec(plain, alone)
    np.testing.assert_array_equal(alone["cube"].sel(wavelength_nm=600)[3], names["s3"])
