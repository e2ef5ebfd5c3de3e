"""Kill a daemon while it records, and check what is left with zarr and xarray alone."""

import shutil
import time

import numpy as np
import xarray
import zarr

from stokesd.daemon.launch import DaemonProcess
from tests.waiting import until


def replaying(folder, shape, count=7, **keys):
    """A configuration that replays noise without end, and the noise."""
    frames = np.random.default_rng(0).integers(1, 4096, (count, *shape), np.uint16)
    np.save(folder / "noise.npy", frames)
    lines = ['rig = "oct"', "[devices.file]", 'driver = "replay"', 'path = "noise.npy"']
    lines += ["loop = true", *(f"{key} = {value}" for key, value in keys.items())]
    (folder / "rig.toml").write_text("\n".join(lines))
    return folder / "rig.toml", frames


def kill_and_check(folder, seed):
    """Returns how many frames had been reported as written, and how many were kept."""
    random = np.random.default_rng(seed)
    config, frames = replaying(folder, (int(random.choice([16, 128, 512])), 1024))
    products = ["raw", "intensity"][: 1 + seed % 2]
    with DaemonProcess("serve", config, "--start") as daemon, daemon.client() as client:
        path = client.command("record", {"products": products})["path"]
        until(lambda: client.command("status")["recording"]["frames"])
        ends = time.monotonic() + random.uniform(0, 0.6)
        while True:
            reported = client.command("status")["recording"]["written"]
            if time.monotonic() > ends:
                break
            group = zarr.open_group(path, mode="r")
            if count := (data := group["raw/data"]).shape[0]:
                seq = group["raw/log/seq"][count - 1]
                assert np.array_equal(data[count - 1], frames[seq % len(frames)])
        time.sleep(random.uniform(0, 0.005))
        daemon.process.kill()

    group = zarr.open_group(path, mode="r")
    tree = xarray.open_datatree(path, engine="zarr", consolidated=False)
    assert group.attrs["outcome"] == tree.attrs["outcome"] == "unfinished"
    first = {}
    for name in products:
        data = tree[f"{name}/data"].values
        seqs = group[f"{name}/log/seq"][: len(data)]
        assert len(seqs) == len(data) == group[f"{name}/data"].shape[0] >= reported[name]
        assert (np.diff(seqs) == 1).all()
        for seq, frame in zip(seqs % len(frames), data, strict=True):
            expected = frames[seq] if name == "raw" else first.setdefault(seq, frame)
            assert np.array_equal(frame, expected)
    kept = group["raw/data"].shape[0]
    shutil.rmtree(folder / "recordings")
    return reported["raw"], kept
