import numpy as np
import pytest

from stokesd.daemon.offline import output
from stokesd.daemon.offline.job import plan_job
from stokesd.protocol import Calibration
from stokesd.protocol.recording import open_recording
from stokesd.protocol.recording_writer import RecordingWriter
from tests.recording.jobs import loopback_cluster, process
from tests.recording.rig import Fed, frame
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("memory_rig")


@pytest.fixture(scope="module")
def cluster():
    """In this process, where the test's rig is known."""
    with loopback_cluster(processes=False) as address:
        yield address


@pytest.fixture(params=["local", "dask"])
def scheduler(request):
    return request.getfixturevalue("cluster") if request.param == "dask" else None


FRAMES = np.array([frame(number) for number in range(24)])


def totals(frames):
    return [frames[max(0, at - 2) : at + 1].sum(axis=0) for at in range(len(frames))]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for number, data in enumerate(FRAMES):
        np.save(folder / f"{number}.npy", data)
    return folder


def test_live_products_are_reproduced_exactly(daemon, tmp_path, scheduler):
    """Recording starts in mid-run, and settings and calibration change during it."""
    host, client = daemon()
    host.start_run(source := Fed())
    source.feed(5)
    path = client.command("record", {"products": ["raw", "total"]})["path"]
    source.feed(9)
    client.set({"gain": 0.3})
    source.feed(1)
    host.use_calibration(Calibration("memory", {"background": np.arange(8) / 7}))
    source.feed(12)
    client.stop()
    live = open_recording(path)["total"]
    again = process(live.path.parent, tmp_path / "again.zarr", scheduler)["total"]
    assert live.log["revision"].tolist() == [0] * 9 + [1] + [2] * 12
    assert again[:].tobytes() == live[:].tobytes()
    assert [again.entry(at) for at in range(22)] == [live.entry(at) for at in range(22)]
    changed = process(live.path.parent, tmp_path / "changed.zarr", overrides={"rows": 2})
    np.testing.assert_array_equal(changed["total"][:], live[:][:, :2])


def test_a_corrupt_frame_is_marked_and_the_rest_is_done(folder, tmp_path, scheduler):
    (folder / "0.npy").write_bytes(b"")
    (folder / "11.npy").write_bytes((folder / "11.npy").read_bytes()[:-1])
    seen = []
    made = process(folder, tmp_path / "out.zarr", scheduler, seen.append, rig="memory")
    total, sound = made["total"], np.isin(np.arange(24), [0, 11], invert=True)
    assert made.outcome == "completed"
    assert total.log["valid"].tolist() == sound.tolist() == [not each.problem for each in seen]
    assert np.isnan(total[11]).all()
    assert "11.npy: it has 191 bytes" in made.attributes["progress"]["corrupt"]["11"]
    np.testing.assert_array_equal(total[:][sound], totals(FRAMES[sound]))


def test_settings_that_suit_no_frame_are_an_error(folder, tmp_path):
    with pytest.raises(ValueError, match="20 frames in a row: processing failed: too bright"):
        process(folder, tmp_path / "out.zarr", rig="memory", overrides={"refuse_above": 1})
    assert process(folder, tmp_path / "out.zarr", rig="memory").outcome == "completed"


def interrupt_at(index):
    def on_result(result):
        if result.index == index:
            raise KeyboardInterrupt

    return on_result


@pytest.mark.parametrize("endless", [False, True])
def test_resuming_after_an_interruption(folder, tmp_path, scheduler, endless):
    path, seen = tmp_path / "out.zarr", []
    options = {"rig": "memory", "overrides": {"endless": endless}}
    with pytest.raises(KeyboardInterrupt):
        process(folder, path, scheduler, interrupt_at(7), **options)
    done = len(open_recording(path)["total"])
    assert open_recording(path).outcome == "stopped"
    assert 7 < done < 24
    made = process(folder, path, scheduler, seen.append, **options)
    assert [result.index for result in seen] == list(range(done, 24))
    np.testing.assert_array_equal(made["total"][:], totals(FRAMES))


def test_resuming_after_a_crash_starts_from_what_was_synced(folder, tmp_path, monkeypatch):
    path, seen = tmp_path / "out.zarr", []
    with monkeypatch.context() as patched:
        patched.setattr(output, "_COMMIT_INTERVAL_S", -1)
        patched.setitem(RecordingWriter.create.__kwdefaults__, "sync_interval_s", 0)
        patched.setattr(output.Output, "close", lambda self, *_: self._writer.release())
        with pytest.raises(KeyboardInterrupt):
            process(folder, path, None, interrupt_at(12), rig="memory")
    left = open_recording(path)
    assert left.outcome == "unfinished"
    (path / f"total/data/c.{len(left['total']) - 1}.0.0").write_bytes(b"")
    made = process(folder, path, None, seen.append, rig="memory")
    assert 0 < seen[0].index < len(FRAMES)
    np.testing.assert_array_equal(made["total"][:], totals(FRAMES))


def test_another_job_never_takes_over_an_output(folder, tmp_path):
    path, seen = tmp_path / "out.zarr", []
    process(folder, path, rig="memory")
    process(folder, path, None, seen.append, rig="memory")
    assert seen == []
    with pytest.raises(ValueError, match="never overwritten"):
        process(folder, path, rig="memory", overrides={"gain": 2})
    np.save(folder / "3.npy", FRAMES[0])
    with pytest.raises(ValueError, match="never overwritten"):
        process(folder, path, rig="memory")


def test_a_configuration_gives_input_layout_and_curves(tmp_path):
    (tmp_path / "scan.dat").write_bytes(FRAMES.tobytes())
    (tmp_path / "dark.csv").write_text("".join(f"{at};{at},5\n" for at in range(8)))
    (tmp_path / "rig.toml").write_text(
        'rig = "memory"\nprocessing.gain = 2\ncalibration.background.path = "dark.csv"\n'
        '[devices.file]\ndriver = "replay"\npath = "scan.dat"\ndtype = "uint16"\nshape = [4, 8]\n'
    )
    made = process(tmp_path / "rig.toml", tmp_path / "out.zarr", overrides={"rows": 3})
    expected = 2 * (np.array(totals(FRAMES)) - np.arange(8) - 0.5)
    np.testing.assert_array_equal(made["total"][:], expected[:, :3])
    assert made.calibration().arrays["background"][0] == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "which rig made"),
        ({"rig": "memory", "products": ["totl"]}, "did you mean 'total'"),
        ({"rig": "memory", "overrides": {"gian": 1}}, "did you mean 'gain'"),
        ({"rig": "memory", "layout": {"patern": "*"}}, "did you mean 'pattern'"),
    ],
)
def test_mistakes_are_named_before_any_work(folder, options, message):
    with pytest.raises(ValueError, match=message):
        plan_job(folder, **options)


def test_a_replay_changes_its_calibration_where_the_recording_did(daemon):
    host, client = daemon()
    path = client.command("record")["path"]
    host.start_run(source := Fed())
    for level in 0, 100, 200:
        host.use_calibration(Calibration("memory", {"background": np.full(8, level)}))
        source.feed(1)
    client.stop()
    host, client = daemon({"devices": {"file": {"driver": "replay", "path": path}}})
    for runs in 1, 2:
        again = host.recorder.arm(["total"])
        client.start()
        until(lambda runs=runs: len(host.ends) == runs)
        expected = [frame(at) - 100.0 * at for at in range(3)]
        np.testing.assert_array_equal(open_recording(again)["total"][:], expected)
