import pytest

from tests.daemon.soak import soak


@pytest.mark.timeout(500)
def test_a_minute_of_faults_clients_and_recordings(tmp_path):
    tally, _, resident = soak(52, tmp_path, rounds=2)
    assert tally["faults that struck"]
    assert tally["live sets verified"]
    assert any(name.startswith("recordings") for name in tally)
    assert max(resident) < 1500
