"""Whole sweeps through the wire-level simulators.

`python -m benchmarks sweeps` times them at the devices' real speed, and
`python -m benchmarks.sweeps` measures their accuracy.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from benchmarks.harness import Row
from stokesd.daemon.config import load_config
from stokesd.daemon.devices import Devices
from tests.lctf.rigs import Wired, accuracy, sweep

EXPOSURE_S = 0.01


def least_s(config: Path, bands: list[float]) -> float:
    """The moves, settling and exposures of the best order, by the drivers' own times.

    The plate visits five angles and returns to the first. The filter goes to and fro, and goes
    black once for two darks.
    """
    devices = Devices(load_config(config))
    devices.open_all(Event())
    tune_s = devices.slots["filter"].device.tune_time_s(bands[0], bands[1])
    turn_s = devices.slots["rotator"].device.move_time_s
    turns_s = 4 * turn_s(0, 22.5) + turn_s(90, 0)
    devices.close()
    return turns_s + (6 * (len(bands) - 1) + 2) * tune_s + (6 * len(bands) + 2) * EXPOSURE_S


def measure(quick: bool) -> Iterator[Row]:
    bands = [520.0 + 10 * index for index in range(2 if quick else 18)]
    shape = (64, 64) if quick else (400, 400)
    for bandwidth in ("narrow", "wide")[quick:]:
        taken, settings = {}, {"devices.filter.bandwidth": bandwidth}
        with (
            TemporaryDirectory() as folder,
            Wired(Path(folder), 1, shape, **settings) as wired,
        ):
            least = least_s(wired.config, bands)
            with wired.daemon() as daemon, daemon.client() as client:
                for order in ("angle-outer", "wavelength-outer"):
                    began = time.perf_counter()
                    sweep(client, wavelengths_nm=bands, exposure_s=EXPOSURE_S, order=order)
                    taken[order] = time.perf_counter() - began
        best, size = taken["angle-outer"], f"{len(bands)} bands, KURIOS ({bandwidth}) and ELL14"
        result = f"{best:.1f} s, {best / least:.3f} times the least possible"
        yield Row(
            "Sweep",
            "daemon",
            size,
            result,
            taken["wavelength-outer"] / best,
            "wavelength-outer order",
        )


if __name__ == "__main__":
    print("| Frames averaged | Cube | Patch RMS | Pixel RMS | Lamp drift |\n|---|---|---|---|---|")
    for average in (1, 8):
        with TemporaryDirectory() as scratch:
            for name, found in accuracy(Path(scratch), (400, 400), 10, average).items():
                print(f"| {average} | {name} | {found[0]:.4f} | {found[1]:.4f} | {found[2]:.1%} |")
