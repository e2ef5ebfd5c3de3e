import pytest

from stokesd.protocol import Sweep


def test_an_exposure_is_typed_in_seconds():
    assert Sweep(exposure_s="1e-2").exposure_s == (0.01,)
    with pytest.raises(ValueError, match="give seconds with no unit"):
        Sweep(exposure_s="10ms")
