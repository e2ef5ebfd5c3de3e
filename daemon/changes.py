"""The `set` command: settings change between frames, whole or not at all."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from stokesd.daemon.acquisition import Setup
from stokesd.daemon.calibration_table import load_calibration
from stokesd.daemon.config import Config, check_products, overlaid
from stokesd.daemon.config_file import anchored
from stokesd.protocol import Calibration, CommandError, Notice
from stokesd.protocol.frames import MAX_FRAME_BYTES
from stokesd.protocol.packing import MAX_NESTING
from stokesd.protocol.strict import suggestion, validate

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

_TABLES = ("processing", "acquisition", "simulation", "calibration")


class Changes:
    def __init__(self, host: Host) -> None:
        self._host = host

    def apply(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Change settings, or move devices by hand."""
        host = self._host
        changes = {self._full_key(key): value for key, value in _flattened(values)}
        if not changes:
            raise ValueError(
                'nothing to set; give keys and values, as in {"processing.window": [7, 5]}'
            )
        by_hand = [key for key in changes if key.startswith("devices.")]
        if by_hand and len(by_hand) < len(changes):
            raise ValueError("a move cannot be undone, so send it apart from changes of settings")
        if by_hand:
            return {"devices": host.moves.apply(changes)}
        with host.lock:
            config = self._changed_config(changes)
            recalibrate = any(key.startswith("calibration.") for key in changes)
            calibration = (
                load_calibration(config, host.devices) if recalibrate else host.setup.calibration
            )
            self.commit(list(changes), config, calibration)
            return {"revision": host.setup.revision, "settings": host.settings()}

    def commit(self, keys: Sequence[str], config: Config, calibration: Calibration | None) -> None:
        host = self._host
        with host.lock:
            host.ensure_not_exclusive()
            if host.source and config.acquisition != host.config.acquisition:
                raise CommandError(
                    "refused", "acquisition settings change between runs: stop first"
                )
            setup = self.prepare(config, calibration, host.setup.revision + 1)
            table, bench = host.devices.table, None
            if config.simulation != host.config.simulation:
                if not table:
                    raise ValueError(
                        'simulation: no device has driver = "simulated". '
                        "For wire-level ones, use `stokesd sim set`"
                    )
                bench = host.rig.bench(config.simulation)
                if bench.format != table.bench.format:
                    raise ValueError("simulation: the format of frames is fixed until a restart")
            if reason := host.taps.objection(keys, setup):
                raise CommandError("refused", reason)
            if table and bench:
                table.bench = bench
            host.config, host.setup = config, setup
            host.emit(
                Notice(subject="settings", details={"revision": setup.revision, "keys": keys})
            )

    def setup(self, config: Config, calibration: Calibration | None, revision: int) -> Setup:
        format = self._host.devices.frame_source.format
        size, limit = (
            math.prod(format.shape) * np.dtype(format.dtype).itemsize,
            MAX_FRAME_BYTES // 4,
        )
        if size > limit:
            raise ValueError(
                f"raw frames of {format.shape} have {size} bytes; the limit is {limit}"
            )
        return self._host.rig.setup(
            config.processing, format, calibration, revision=revision, threads=config.threads
        )

    def prepare(self, config: Config, calibration: Calibration | None, revision: int) -> Setup:
        """A setup that has been tried on a frame, with its kernels warm."""
        trial = self.setup(config, calibration, revision)
        for name in config.products or ():
            if name in trial.processor.refused:
                raise ValueError(f"products: no {name}: {trial.processor.refused[name]}")
        self._host.rig.warm(trial)
        return self.setup(config, calibration, revision)

    def _full_key(self, key: str) -> str:
        """Keys of `[processing]`, and devices, may be named without their table."""
        host, head = self._host, key.partition(".")[0]
        if key.count(".") > MAX_NESTING:
            raise ValueError(f"a key nests deeper than {MAX_NESTING} levels")
        if key == "products" or (head in (*_TABLES, "devices") and head != key):
            return key
        if head in host.devices.slots:
            return f"devices.{key}"
        if head in host.rig.Processing.model_fields:
            return f"processing.{key}"
        for table in _TABLES:
            for full in _dotted_keys(getattr(host.config, table), table):
                if full.endswith(f".{key}"):
                    raise ValueError(f"{key!r} needs its table; did you mean {full!r}?")
        known = [*host.rig.Processing.model_fields, *host.devices.slots, "products"]
        known += [f"{table}.KEY" for table in _TABLES]
        raise ValueError(f"{key!r:.80} cannot be set; {suggestion(head[:80], known)}")

    def _changed_config(self, changes: Mapping[str, Any]) -> Config:
        old = self._host.config
        update: dict[str, Any] = {}
        for table in _TABLES:
            prefix = f"{table}."
            own = {k.removeprefix(prefix): v for k, v in changes.items() if k.startswith(prefix)}
            if own:
                model = getattr(old, table)
                given = model.model_dump(exclude_unset=True)
                update[table] = validate(type(model), overlaid(given, own), table)
        if "products" in changes:
            names = changes["products"]
            update["products"] = tuple(map(str, names if isinstance(names, list) else [names]))
            check_products(self._host.rig, update["products"])
        return anchored(old.model_copy(update=update), old.folder)


def _dotted_keys(model: BaseModel, prefix: str) -> Iterator[str]:
    """Outer keys come first."""
    yield from (f"{prefix}.{key}" for key, _ in model)
    for key, value in model:
        if isinstance(value, BaseModel):
            yield from _dotted_keys(value, f"{prefix}.{key}")


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Tables given as maps become dotted keys, so that their other keys keep their values."""
    for key, value in values.items():
        if isinstance(value, dict) and (key in (*_TABLES, "devices") or key.startswith("devices.")):
            yield from _flattened({f"{key}.{inner}": v for inner, v in value.items()})
        else:
            yield key, value
