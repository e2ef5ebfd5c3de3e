"""How setups and products go into a recording, live and offline alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stokesd.daemon.acquisition import Acquisition, Product, Setup
from stokesd.daemon.rig import Rig
from stokesd.protocol.recording_writer import RecordingWriter


def revision_settings(setup: Setup, tables: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """All that it takes, with the calibration, to make the setup again; and other `tables`."""
    return {
        **(tables or {}),
        "processing": setup.processing.model_dump(mode="json"),
        "frame": {"clip": setup.format.clip, "acquisition": dict(setup.format.acquisition)},
    }


def append_product(
    writer: RecordingWriter,
    product: Product,
    seq: int,
    time_ns: int,
    revision: int,
    valid: bool = True,
) -> None:
    sources = {"sources": product.sources} if product.sources else {}
    writer.append(
        product.name,
        product.data,
        seq=seq,
        time_ns=time_ns,
        dims=product.dims,
        unit=product.unit,
        revision=revision,
        valid=valid,
        meta={**product.meta, **sources, "revision": revision},
    )


def trial_products(rig: Rig, setup: Setup, names: frozenset[str]) -> dict[str, Product]:
    """Those of `names` that one frame of noise gives, to learn their shapes."""
    low, high = setup.format.clip or (0, 100)
    line = np.random.default_rng(0).uniform(0.4, 0.6, setup.format.shape[-1]) * (high - low) + low
    data = np.broadcast_to(line, setup.format.shape).astype(setup.format.dtype, order="C")
    data.flags.writeable = False
    if names != {"raw"}:  # A processor with a memory must not see this frame.
        setup = rig.setup(setup.processing, setup.format, setup.calibration)
    trial = Acquisition(0, 0, data, {"trial": True}, setup)
    try:
        products = [] if names == {"raw"} else trial.products(names)
    except (ValueError, KeyError):  # The rig needs angles or wavelengths with its frames.
        products = []
    raw = [Product("raw", data, setup.raw_dims, "counts")] if "raw" in names else []
    return {product.name: product for product in (*products, *raw)}
