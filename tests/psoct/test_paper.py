"""`stokesd validate`, which holds the paper's results as its targets."""

import imageio.v3 as iio
import pytest

from stokesd.daemon.cli.validate import validate
from stokesd.daemon.validation.study import Finding


def test_every_figure_is_drawn_and_every_target_met(tmp_path, capsys):
    validate(tmp_path)
    table = (tmp_path / "table.md").read_text("utf-8")
    assert table == capsys.readouterr().out
    assert "MISSED" not in table
    assert "| nan |" not in table
    for name in *(f"fig{number}" for number in range(1, 8)), "bias":
        assert f"| {name} |" in table
        assert iio.imread(tmp_path / f"{name}.png").std() > 10
    with pytest.raises(ValueError, match="not empty"):
        validate(tmp_path)


@pytest.mark.parametrize(
    ("value", "met"), [(0.5, True), (-1, False), (2, False), (float("nan"), False)]
)
def test_a_finding_outside_its_bounds_is_missed(value, met):
    assert Finding("", value, 0, 1).met == met
