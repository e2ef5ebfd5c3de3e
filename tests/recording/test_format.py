import ctypes
import errno
import json
import os
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import xarray
import zarr

from stokesd.protocol.calibration import Calibration
from stokesd.protocol.recording import CorruptFrame, list_recordings, open_recording
from stokesd.protocol.recording_chunks import ChunkWriter
from stokesd.protocol.recording_store import LOG_CHUNK, Files
from stokesd.protocol.recording_writer import RecordingWriter, new_recording_path


def frame(seq, dtype="uint16"):
    return (np.arange(6).reshape(2, 3) + seq + 1).astype(dtype)


def append(writer, seq, product="raw", dtype="uint16", **meta):
    writer.append(product, frame(seq, dtype), seq=seq, time_ns=10**18 + seq, dims="yx", meta=meta)


def written(path, count=3, outcome="completed"):
    writer = RecordingWriter.create(path, rig="lctf")
    for seq in range(count):
        append(writer, seq, wavelength_nm=690 - 10 * seq, spacing_um={"x": 2.5})
    writer.close(outcome)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.zarr"


@pytest.mark.parametrize("dtype", ["uint8", "int16", ">u2", "float32", "complex64", "bool"])
def test_zarr_and_xarray_read_what_was_written(path, dtype):
    writer = RecordingWriter.create(path, rig="oct")
    for seq in range(3):
        append(writer, seq, "thing", dtype)
    writer.close()
    expected = [frame(seq, dtype) for seq in range(3)]
    np.testing.assert_array_equal(zarr.open_group(path)["thing/data"][:], expected)
    tree = xarray.open_datatree(path, engine="zarr", consolidated=False)
    assert tree["thing/data"].dims == ("frame", "y", "x")
    np.testing.assert_array_equal(tree["thing/data"], expected)
    assert tree["thing/log/time_ns"].values.tolist() == [10**18 + seq for seq in range(3)]
    np.testing.assert_array_equal(open_recording(path)["thing"][:], expected)
    assert list(path.parent.iterdir()) == [path]


def test_dask_and_tensorstore_read_it(path):
    pytest.importorskip("dask.array")
    tensorstore = pytest.importorskip("tensorstore")
    expected = [frame(seq) for seq in range(3)]
    lazy = xarray.open_zarr(written(path), group="raw", consolidated=False)["data"]
    assert lazy.chunks[0] == (1, 1, 1)
    np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), expected)
    for name, values in ("data", expected), ("log/wavelength_nm", [690, 680, 670]):
        store = {"driver": "file", "path": str(path / "raw" / name)}
        array = tensorstore.open({"driver": "zarr3", "kvstore": store}).result()
        np.testing.assert_array_equal(array.read().result(), values)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux syncs a file system at once")
def test_many_files_are_synced_at_once_and_a_failure_is_not_lost(path, monkeypatch):
    writer = RecordingWriter.create(path, rig="oct", sync_interval_s=1000)
    for seq in range(300):
        append(writer, seq)
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: SimpleNamespace(syncfs=lambda _: -1))
    monkeypatch.setattr(ctypes, "get_errno", lambda: errno.EIO)
    with pytest.raises(OSError, match="Input/output error"):
        writer.close()
    assert open_recording(path).outcome == "failed"


@pytest.mark.parametrize("size", [2**19 + 1, 2**20 - 2, 2**23, 2**23 + 5])
@pytest.mark.parametrize("direct", [True, False], ids=["past the cache", "where that is refused"])
def test_large_frames(path, monkeypatch, size, direct):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    if not direct:
        monkeypatch.setattr(ChunkWriter, "_write_direct", refuse)
    data = np.random.default_rng(0).integers(0, 256, (1, size), np.uint8)
    writer = RecordingWriter.create(path, rig="oct")
    writer.append("raw", data, seq=0, time_ns=0, dims="xk")
    writer.close()
    assert np.array_equal(zarr.open_array(path / "raw/data")[0], data)


def test_log_spans_chunks_and_gains_columns(path):
    writer, count = RecordingWriter.create(path, rig="oct"), 2 * LOG_CHUNK + 5
    for seq in range(count):
        append(writer, seq, **({"angle_deg": seq / 3, "name": "Ω"} if seq >= 300 else {}))
        if seq % 100 == 0:
            writer.commit()
    writer.close()
    track = open_recording(path)["raw"]
    assert track.log["seq"].tolist() == list(range(count))
    assert np.isnan(track.log["angle_deg"][:300]).all()
    assert track.log["angle_deg"][300:].tolist() == [seq / 3 for seq in range(300, count)]
    assert track.entry(-1).meta == {"angle_deg": (count - 1) / 3, "name": "Ω"}
    assert track.entry(299).meta == {}


def test_every_instant_of_writing_is_a_valid_recording(path, tmp_path, monkeypatch):
    """A copy after each change to a file is what a kill at that moment would leave."""
    copies, changed = [], Files._changed

    def copy(files, file):
        changed(files, file)
        if file.exists():
            copies.append(shutil.copytree(path, tmp_path / f"{len(copies)}.zarr"))

    monkeypatch.setattr(Files, "_changed", copy)
    writer = RecordingWriter.create(path, rig="oct")
    writer.add_revision(0, {}, Calibration("oct", {"background": np.ones(3)}))
    for seq in range(2):
        append(writer, seq, **{f"value_{seq}": seq})
        writer.commit()
    writer.release()
    monkeypatch.undo()
    lengths = set()
    for left in copies:
        tree = xarray.open_datatree(left, engine="zarr", consolidated=False)
        assert tree.attrs["outcome"] == "unfinished"
        if "raw" in tree:
            lengths.add(count := len(tree["raw/data"]))
            assert tree["raw/data"].values.tolist() == [frame(s).tolist() for s in range(count)]
            assert len(tree["raw/log/seq"]) - count in (0, 1)
            resumed = RecordingWriter.resume(left)
            append(resumed, 7)
            resumed.close()
            log = open_recording(left)["raw"].log
            assert log["seq"].tolist() == [*range(count), 7]
            assert all(np.isnan(log[name][-1]) for name in log if name.startswith("value"))
    assert lengths == {0, 1, 2}


def test_readable_while_written_and_only_one_writer(path):
    writer = RecordingWriter.create(path, rig="oct")
    append(writer, 0)
    assert len(open_recording(path)["raw"]) == 0
    writer.commit()
    assert len(open_recording(path)["raw"]) == 1
    assert open_recording(path).being_written
    with pytest.raises(ValueError, match="being written"):
        RecordingWriter.resume(path)
    writer.release()
    assert not open_recording(path).being_written
    assert open_recording(path).outcome == "unfinished"


def test_frames_are_synced_before_the_outcome_is(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.fstat(file).st_ino))
    written(path)
    frames = [chunk.stat().st_ino for chunk in (path / "raw/data").glob("c.*")]
    assert len(frames) == 3
    last_sync = {inode: at for at, inode in enumerate(synced)}
    assert max(last_sync[inode] for inode in frames) < last_sync[(path / "zarr.json").stat().st_ino]


def test_a_recording_is_never_overwritten(path):
    written(path)
    with pytest.raises(FileExistsError, match="never overwritten"):
        RecordingWriter.create(path, rig="oct")
    with pytest.raises(ValueError, match="never overwritten"):
        RecordingWriter.resume(path)
    assert len(open_recording(path)["raw"]) == 3


def test_sample_names_stay_text(tmp_path):
    paths = {new_recording_path(tmp_path, "../eye 3: left/OD") for _ in range(5)}
    assert len(paths) == 5
    assert all(p.parent == tmp_path and "-eye-3-left-OD-" in p.name for p in paths)


def test_revisions_keep_their_settings_and_calibration(path):
    first, second = (Calibration("oct", {"background": np.full(3, v)}) for v in (1.0, 2.0))
    writer = RecordingWriter.create(path, rig="oct")
    for revision, calibration in (4, first), (5, first), (12, second), (13, None):
        writer.add_revision(revision, {"window": revision}, calibration)
    writer.close()
    recording = open_recording(path)
    assert [recording.settings(r)["window"] for r in (None, 5, 12)] == [4, 5, 12]
    assert [recording.calibration(r).arrays["background"][0] for r in (None, 5, 12)] == [1, 1, 2]
    assert recording.calibration(13) is None
    with pytest.raises(ValueError, match="no revision 6"):
        recording.settings(6)


def test_a_change_of_shape_is_refused(path):
    writer = RecordingWriter.create(path, rig="oct")
    append(writer, 0)
    with pytest.raises(ValueError, match=r"uint16 \(2, 3\) to float32"):
        append(writer, 1, dtype="float32")
    writer.close()


@pytest.mark.parametrize(
    "damage",
    [
        lambda chunk: chunk.unlink(),
        lambda chunk: chunk.write_bytes(chunk.read_bytes()[:5]),
        lambda chunk: chunk.write_bytes(bytes(16)),
        lambda chunk: chunk.write_bytes(b"\xff" + chunk.read_bytes()[1:]),
    ],
    ids=["missing", "short", "zeroed", "flipped"],
)
def test_a_damaged_frame_is_an_error_not_zeros(path, damage):
    damage(written(path) / "raw/data/c.1.0.0")
    track = open_recording(path)["raw"]
    with pytest.raises(CorruptFrame, match=r"c\.1\.0\.0"):
        track[1]
    np.testing.assert_array_equal(track[2], frame(2))


def test_xarray_has_wavelengths_and_positions(path):
    cube = open_recording(written(path))["raw"].to_xarray()
    np.testing.assert_array_equal(cube.sel(wavelength_nm=680), frame(1))
    assert cube.x.values.tolist() == [0, 2.5, 5]


def test_a_recording_that_was_compressed_afterwards_is_read(path):
    data = zarr.open_array(written(path) / "raw/data")[:]
    names = ["frame", "y", "x"]
    zarr.create_array(path / "raw/data", data=data, dimension_names=names, overwrite=True)
    np.testing.assert_array_equal(open_recording(path)["raw"][2], frame(2))


def test_other_folders_and_newer_formats_are_refused(path):
    with pytest.raises(ValueError, match="not a stokesd recording"):
        open_recording(path.parent)
    document = json.loads((written(path) / "zarr.json").read_text())
    assert list_recordings(path.parent) == [path]
    document["attributes"]["format_version"] += 1
    (path / "zarr.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="newer stokesd"):
        open_recording(path)


def test_damaged_metadata_gives_values_or_a_value_error(path):
    files = sorted(file for file in written(path).rglob("*") if file.is_file())
    random, refused = np.random.default_rng(0), 0
    for file in files * 8:
        sound = file.read_bytes()
        content = bytearray(sound)
        content[random.integers(min(len(sound), 700))] = random.choice(list(b'09-a"[{.\xff'))
        file.unlink()
        file.write_bytes(content)
        try:
            recording = open_recording(path)
            track = recording["raw"]
            _ = track[0], track.entry(-1), track.log, recording.settings(), recording.calibration()
        except ValueError:
            refused += 1
        except IndexError:
            assert len(track) == 0
        file.unlink()
        file.write_bytes(sound)
    assert refused > len(files)
