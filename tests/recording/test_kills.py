import pytest

from tests.recording.kills import kill_and_check


@pytest.mark.parametrize("seed", range(3))
def test_a_killed_daemon_leaves_every_reported_frame(tmp_path, seed):
    reported, kept = kill_and_check(tmp_path, seed)
    assert kept >= reported
