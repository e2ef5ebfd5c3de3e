"""Live entropy over intensity in napari, from a running `stokesd demo`.

A recording needs no code: `napari DIR/<id>.zarr/entropy/data`.
"""

from contextlib import suppress

import napari
from qtpy.QtCore import QTimer

from stokesd.protocol import Client

STYLES = {
    "intensity": {"colormap": "gray"},
    "entropy": {"colormap": "plasma", "contrast_limits": (0, 1), "opacity": 0.5},
}


def show_newest():
    with suppress(TimeoutError):  # No new frame yet.
        for name, frame in live.receive(timeout_s=0).items():
            layers[name].data = frame.data.T


with Client() as client, client.newest(*STYLES) as live:
    viewer, frames, layers = napari.Viewer(), live.receive(), {}
    for name, style in STYLES.items():
        spacing = frames[name].meta["spacing_um"]
        scale = (spacing["z"], spacing["x"]) if spacing.keys() >= {"x", "z"} else None
        # Frames are (x, z), and napari draws the first axis downward.
        layers[name] = viewer.add_image(frames[name].data.T, name=name, scale=scale, **style)
    timer = QTimer(interval=30, timeout=show_newest)
    timer.start()
    napari.run()
