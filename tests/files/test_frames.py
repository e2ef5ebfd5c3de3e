import struct
import tracemalloc
from contextlib import ExitStack, closing

import numpy as np
import pytest
import scipy.io
import tifffile
from h5py import Dataset
from PIL import Image

from stokesd.drivers.files import Layout, open_frames, stacks
from stokesd.drivers.files.containers import open_array
from stokesd.protocol.recording import CorruptFrame
from tests.files.samples import BINARY, FILES, SPECTRA, hdf5, pictures


def read_all(path, **layout):
    with closing(open_frames(path, Layout(**layout))) as frames:
        return np.array([frames.read(index) for index in range(len(frames))])


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_frames_in_any_order(tmp_path, name, monkeypatch):
    monkeypatch.setattr(stacks, "_BATCH_BYTES", 2 * SPECTRA[0].nbytes)
    write, layout = FILES[name]
    write(tmp_path / name, SPECTRA)
    with closing(open_frames(tmp_path / name, Layout(**layout))) as frames:
        assert (len(frames), frames.format.shape, frames.format.dtype) == (5, (6, 8), "uint16")
        for index in 0, 1, 4, 2, 3, 0:
            frame = frames.read(index)
            np.testing.assert_array_equal(frame, SPECTRA[index])
            assert frame.flags.c_contiguous
            assert frame.dtype.isnative


@pytest.mark.parametrize("name", sorted(set(FILES) - {"pngs"}))
def test_memory_does_not_grow_with_the_file(tmp_path, name, monkeypatch):
    monkeypatch.setattr(stacks, "_BATCH_BYTES", 2**20)
    monkeypatch.setattr("stokesd.drivers.files.stored._SLAB_BYTES", 2**18)
    monkeypatch.setattr("zipfile.ZipExtFile.MAX_SEEK_READ", 2**18)
    write, layout = FILES[name]
    data = np.broadcast_to(np.arange(512, dtype=np.uint16), (32, 256, 512)).copy()
    write(tmp_path / name, data)
    layout = {**layout, "shape": [256, 512]} if "shape" in layout else layout
    tracemalloc.start()
    try:
        with closing(open_frames(tmp_path / name, Layout(**layout))) as frames:
            assert frames.read(31)[255, 511] == 511
        assert tracemalloc.get_traced_memory()[1] < data.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("room", "reads"), [(99, 2), (2, 3)])
def test_frames_that_were_compressed_together_are_read_together(tmp_path, monkeypatch, room, reads):
    monkeypatch.setattr(stacks, "_CHUNK_BATCH_BYTES", room * SPECTRA[0].nbytes)
    hdf5(tmp_path / "a.h5", SPECTRA, compression="gzip", chunks=(4, 3, 8))
    plain, asked = Dataset.__getitem__, []
    monkeypatch.setattr(Dataset, "__getitem__", lambda *call: asked.append(call) or plain(*call))
    np.testing.assert_array_equal(read_all(tmp_path / "a.h5"), SPECTRA)
    assert len(asked) == reads


@pytest.mark.parametrize(
    ("interleave", "order"),
    [("sample", (0, 2, 3, 1)), ("line", (0, 2, 1, 3)), ("frame", (0, 1, 2, 3))],
)
def test_interleaved_channels(tmp_path, interleave, order):
    data = np.arange(3 * 2 * 4 * 5, dtype="<i2").reshape(3, 2, 4, 5) - 60
    (tmp_path / "a.bin").write_bytes(data.transpose(order).tobytes())
    read = read_all(tmp_path / "a.bin", dtype="int16", shape=[2, 4, 5], interleave=interleave)
    np.testing.assert_array_equal(read, data)


def test_a_size_that_does_not_fit_is_refused_with_both_sizes(tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(1000))
    with pytest.raises(ValueError, match=r"a\.bin: it has 1000 bytes, but 10 frames .* take 960"):
        read_all(tmp_path / "a.bin", dtype="uint16", shape=[6, 8])
    with pytest.raises(ValueError, match=r"1000 bytes, but 4 frames .* take 400"):
        read_all(tmp_path / "a.bin", dtype="uint8", shape=[10, 10], frame_count=4)
    np.save(tmp_path / "a.npy", SPECTRA)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    with pytest.raises(ValueError, match=r"has 600 bytes, but its shape \(5, 6, 8\) .* takes 608"):
        read_all(tmp_path / "a.npy")


def test_a_tiff_that_is_cut_short_or_has_channels_is_not_taken_as_it_comes(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", SPECTRA, compression="zlib")
    path.write_bytes(path.read_bytes()[:-400])
    with pytest.raises(ValueError, match="cut short"):
        read_all(path)
    pairs = SPECTRA[:4].reshape(2, 2, 6, 8)
    for kind in "imagej", "ome":
        tifffile.imwrite(path, pairs, metadata={"axes": "TCYX"}, **{kind: True})
        with pytest.raises(ValueError, match="its pages are 2 channels"):
            read_all(path)
        np.testing.assert_array_equal(read_all(path, axes=["frame", "channel", "x", "k"]), pairs)


def test_matlab_doubles_stored_as_bytes_by_a_big_endian_machine(tmp_path):
    def element(kind, content):
        return struct.pack(">II", kind, len(content)) + content + bytes(-len(content) % 8)

    parts = element(6, struct.pack(">II", 6, 0)) + element(5, struct.pack(">ii", 3, 2))
    parts += struct.pack(">HH", 1, 1) + b"a\0\0\0" + element(2, bytes([1, 2, 3, 4, 5, 6]))
    path = tmp_path / "a.mat"
    path.write_bytes(b"MATLAB 5.0".ljust(124) + b"\1\0MI" + element(14, parts))
    read = read_all(path, axes=["k", "x"])
    assert read.dtype == np.float64
    np.testing.assert_array_equal(read[0], scipy.io.loadmat(path)["a"].T)


def test_what_is_in_doubt_is_asked_for(tmp_path):
    for name, message in [
        ("v6.mat", r"which axis of \(8, 6, 5\) is which"),
        ("two.npz", r"several arrays; set variable to one of: a \(5, 6, 8\), b"),
        ("frames.dat", "set dtype and shape"),
    ]:
        FILES[name][0](tmp_path / name, SPECTRA)
        with pytest.raises(ValueError, match=message):
            read_all(tmp_path / name)
    with pytest.raises(ValueError, match="more than one series"):
        read_all(tmp_path)
    with pytest.raises(ValueError, match="interleave"):
        Layout(dtype="uint16", shape=[2, 6, 8])
    with pytest.raises(ValueError, match="needs dtype"):
        Layout(header_bytes=4)


def test_pickles_are_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    np.save(tmp_path / "a.npy", np.array([Marker(), Marker()]))
    np.savez(tmp_path / "a.npz", a=np.array([Marker(), Marker()]))
    for name in "a.npy", "a.npz":
        with pytest.raises(ValueError, match="array of numbers"):
            read_all(tmp_path / name)
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    "names",
    [
        ["a2", "A9", "a10"],
        ["0", "22.25", "22.5", "45", "112.5"],
        ["p_-45", "p_-5", "p_0", "p_30"],
        ["scan-1", "scan-2", "scan-10"],
        ["10.9.59", "10.10.2", "10.10.10"],
    ],
)
def test_folders_are_in_natural_order(tmp_path, names):
    for at, name in enumerate(names):
        np.save(tmp_path / f"{name}.npy", np.full((2, 2), at))
    (tmp_path / "README.txt").write_text("not data")
    assert read_all(tmp_path)[:, 0, 0].tolist() == list(range(len(names)))


def test_a_corrupt_file_keeps_its_place_in_a_folder(tmp_path):
    pictures(folder := tmp_path / "scan", SPECTRA, ".png")
    (folder / "scan_1.png").write_bytes(b"")
    Image.fromarray(SPECTRA[0, :3]).save(folder / "scan_10.png")
    with closing(open_frames(folder, Layout(meta={"angle_deg": [0, 45], "gain": 2}))) as frames:
        for index, message in (0, r"scan_1\.png"), (2, r"\(3, 8\) uint16, but .* \(6, 8\)"):
            with pytest.raises(CorruptFrame, match=message):
                frames.read(index)
        np.testing.assert_array_equal(frames.read(3), SPECTRA[3])
        assert frames.entry(3).meta == {"file": "scan_11.png", "angle_deg": 45, "gain": 2}


def test_colour_is_never_mixed_silently(tmp_path):
    colour = (SPECTRA[:3] >> 4).astype(np.uint8).transpose(1, 2, 0)
    Image.fromarray(colour).save(tmp_path / "colour.bmp")
    Image.fromarray(colour[..., 0]).convert("RGB").save(tmp_path / "grey.bmp")
    with pytest.raises(CorruptFrame, match="set colour"):
        read_all(tmp_path / "colour.bmp")
    assert (read_all(tmp_path / "colour.bmp", colour="Green") == colour[..., 1]).all()
    assert (read_all(tmp_path / "grey.bmp") == colour[..., 0]).all()


def test_saturation_limits_follow_the_bits(tmp_path):
    FILES["frames.dat"][0](tmp_path / "a", SPECTRA)
    for extra, clip in (
        ({}, (0, 4095)),
        ({"bits": 10}, (0, 1023)),
        ({"dtype": "int16"}, (-2048, 2047)),
    ):
        with closing(open_frames(tmp_path / "a", Layout(**BINARY | extra))) as frames:
            assert frames.format.clip == clip


@pytest.mark.parametrize("name", FILES)
def test_damaged_files_give_frames_or_a_value_error(tmp_path, name):
    write, layout = FILES[name]
    write(path := tmp_path / name, SPECTRA)
    file = path / "scan_2.png" if path.is_dir() else path
    sound, random, refused = file.read_bytes(), np.random.default_rng(1), 0
    for _ in range(60):
        content = np.frombuffer(sound, np.uint8).copy()
        content[random.integers(0, min(len(sound), 2000), 3)] = random.integers(0, 256, 3)
        file.unlink()
        file.write_bytes(content[: random.choice([len(sound), random.integers(len(sound))])])
        try:
            read_all(path, **layout)
        except ValueError as error:
            refused += str(path) in str(error)
    assert refused > 10


def test_real_files(real_data):
    scans = read_all(real_data / "oct-spectra/bscans")
    assert scans.shape == (10, 100, 1024)
    np.testing.assert_array_equal(scans[7], np.load(real_data / "oct-spectra/bscans/047.npy"))
    assert read_all(real_data / "oct-spectra/mirrors", pattern="mirror*").shape == (2, 1, 1024)
    path = real_data / "oct-calibration-files/cbort/vl.ofb"
    background = read_all(path, dtype="uint16", shape=[2, 1, 3840], interleave="sample")
    np.testing.assert_array_equal(background[0, 1, 0], np.fromfile(path, "<u2")[1::2])


def test_a_late_frame_of_an_npz_is_right_beside_other_arrays(tmp_path):
    stack = np.random.default_rng(0).integers(0, 4096, (40, 64, 512), np.uint16)
    np.savez(tmp_path / "a.npz", stack=stack, first=np.arange(10**6), second=np.arange(10**6))
    with ExitStack() as files:
        stored = open_array(tmp_path / "a.npz", "stack", files, frames=True)
        np.testing.assert_array_equal(stored.read(0, 30, 31), stack[30:31])
