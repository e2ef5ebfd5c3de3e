"""`status`."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Annotated, Any

import typer

from stokesd.daemon.cli.options import DEFAULT_CONTROL, ControlOption, KeysOption, connect
from stokesd.protocol import Counters, RunEnd
from stokesd.protocol.commands import by_reason


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _counters(counters: Counters) -> str:
    dropped = ", ".join(f"{count} {reason}" for reason, count in counters.dropped.items())
    return f"{counters.acquired} acquired, {counters.processed} processed, dropped: {dropped or 0}"


def describe_end(end: RunEnd) -> str:
    return f"run {end.run} {end.outcome} ({end.reason}): {_counters(end.counters)}"


def _recording(now: Mapping[str, Any] | None) -> Iterator[str]:
    if not now:
        return
    if now["state"] == "idle":
        yield f"idle; data folder {now['folder']}"
    else:
        yield f"{now['state']}: {now['frames']} frames in {now['path']}"
    if now["state"] == "idle" and "id" in now:
        reason = f" ({now['reason']})" if now["reason"] else ""
        yield f"the last {now['outcome']}{reason}: {now['frames']} frames in {now['id']}.zarr"
    if (space := now.get("space_left_bytes")) is not None:
        lasts = f", enough for {clock(now['time_left_s'])}" if now.get("time_left_s") else ""
        yield f"{space / 1e9:,.1f} GB free{lasts}"
    if now["history_s"] is not None:
        yield f"{now['history_s']:.3g} s kept in memory"


def _sweep(now: Mapping[str, Any] | None) -> Iterator[str]:
    if not now:
        return
    left = f", {clock(now['remaining_s'])} left" if now["remaining_s"] else ""
    yield f"{now['state']}: {now['done']} of {now['total']} steps{left}, {now['retries']} retries"
    yield from now["problems"]


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it, as JSON.")] = False,
    control: ControlOption = DEFAULT_CONTROL,
    keys: KeysOption = None,
) -> None:
    """Show the daemon's state, counters and devices."""
    with connect(control, keys) as client:
        now = client.status()
    if as_json:
        print(now.model_dump_json(indent=2))
        return
    lines = [("state", f"{now.state}; {now.rig} rig{', SIMULATED' if now.simulated else ''}")]
    if now.state == "running":
        latency = f", {now.latency_s * 1e3:.0f} ms behind" if now.latency_s is not None else ""
        lines.append(("run", f"{now.run}: {now.frame_rate_hz:.1f} frames/s{latency}"))
        lines.append(("counters", _counters(now.counters)))
    lines.append(("stream", now.stream))
    lines.append(("subscribed", ", ".join(name or "(defaults)" for name in now.subscribed) or "-"))
    lines.append(("settings", f"revision {now.revision}"))
    steps = ", ".join(now.calibration["report"]) or "loaded" if now.calibration else "none"
    lines.append(("calibration", steps))
    lines += [("refused", line) for line in by_reason(now.refused_products)]
    for name, device in now.devices.items():
        position = "".join(
            f", {key} {round(value, 6) if isinstance(value, float) else value}"
            for key, value in device.position.items()
        )
        health = "ok" if device.healthy else f"FAULT, reconnecting: {device.error}"
        lines.append((name, f"{device.identity['model']} ({device.driver}){position}: {health}"))
    sections = now.model_extra or {}
    lines += [("recording", line) for line in _recording(sections.get("recording"))]
    lines += [("sweep", line) for line in _sweep(sections.get("sweep"))]
    lines += [("ended", describe_end(end)) for end in now.runs[-3:]]
    width = max(len(label) for label, _ in lines)
    for label, text in lines:
        print(f"{label:{width}}  {text}")
