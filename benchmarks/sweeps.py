"""Whole sweeps through the wire-level simulators.

`python -m benchmarks sweeps` times them at the devices' real speed, and
`python -m benchmarks.sweeps` measures their accuracy.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from stokesd.sim.table import Track
from tests.lctf.rigs import Wired, accuracy, sweep

EXPOSURE_S = 0.01
WAITS_S = {"default wait": 0.23, "wait as measured": 0.075}
"""A KURIOS does not tell when it has settled. By default its driver waits for the worst switching
time; the second is what the simulated one needs for 10 nm."""


def durations_of(track: Track) -> list[float]:
    """A list that gets the true duration of each move from now on."""
    durations, move = [], track.move

    def noted(target: float, duration_s: float = 0.0) -> None:
        if duration_s:  # A halt, which precedes every turn, is no move.
            durations.append(duration_s)
        move(target, duration_s)

    track.move = noted
    return durations


def least_s(bands: int, tune_s: float, turns_s: float) -> float:
    """The filter goes to and fro at each of six visits, and black and back for two darks."""
    return turns_s + (6 * (bands - 1) + 2) * tune_s + (6 * bands + 2) * EXPOSURE_S


def measure(quick: bool) -> Iterator[Row]:
    bands = [520.0 + 10 * index for index in range(2 if quick else 18)]
    shape = (64, 64) if quick else (400, 400)
    for name, wait_s in list(WAITS_S.items())[quick:]:
        taken = {}
        with (
            TemporaryDirectory() as folder,
            Wired(Path(folder), 1, shape, **{"devices.filter.settle_s": wait_s}) as wired,
            wired.daemon() as daemon,
            daemon.client() as client,
        ):
            table = wired.rig.table
            tunes, turns = durations_of(table.wavelength_nm), durations_of(table.rotator_deg)
            # This order goes first, so that the other starts where any later sweep would.
            for order in ("wavelength-outer", "angle-outer"):
                del tunes[:], turns[:]
                began = time.perf_counter()
                sweep(client, wavelengths_nm=bands, exposure_s=EXPOSURE_S, order=order)
                taken[order] = time.perf_counter() - began
        best = taken["angle-outer"]
        waited, true = (
            best / least_s(len(bands), tune_s, sum(turns)) for tune_s in (wait_s, median(tunes))
        )
        yield Row(
            "Sweep",
            "daemon",
            f"{len(bands)} bands, ELL14 and KURIOS ({name})",
            f"{best:.1f} s: {waited:.3f} times the least with that wait, "
            f"{true:.3f} with the simulated filter's true settling",
            taken["wavelength-outer"] / best,
            "wavelength-outer order",
        )


if __name__ == "__main__":
    print("| Frames averaged | Pixel | Pixel, uncalibrated | Patch | Patch, uncalibrated | Drift |")
    print("|---|---|---|---|---|---|")
    for average in (1, 4):
        with TemporaryDirectory() as scratch:
            good, bad, drift = accuracy(Path(scratch), (400, 400), 10, average=average)
        cells = (f"{error:.4f}" for error in (good.pixel, bad.pixel, good.patch, bad.patch))
        print(f"| {average} | {' | '.join(cells)} | {drift:.1%} |")
