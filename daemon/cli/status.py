"""`status`."""

from typing import Annotated

import typer

from stokesd.daemon.cli.options import DEFAULT_CONTROL, ControlOption, KeysOption, connect
from stokesd.protocol import Counters, RunEnd
from stokesd.protocol.commands import by_reason


def describe_counters(counters: Counters) -> str:
    dropped = ", ".join(f"{count} {reason}" for reason, count in counters.dropped.items())
    return f"{counters.acquired} acquired, {counters.processed} processed, dropped: {dropped or 0}"


def describe_end(end: RunEnd) -> str:
    return f"run {end.run} {end.outcome} ({end.reason}): {describe_counters(end.counters)}"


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
        lines.append(("counters", describe_counters(now.counters)))
    lines.append(("stream", now.stream))
    lines.append(("subscribed", ", ".join(name or "(defaults)" for name in now.subscribed) or "-"))
    lines.append(("settings", f"revision {now.revision}"))
    steps = ", ".join(now.calibration["report"]) or "loaded" if now.calibration else "none"
    lines.append(("calibration", steps))
    lines += [("refused", line) for line in by_reason(now.refused_products)]
    for name, device in now.devices.items():
        position = "".join(f", {key} {value}" for key, value in device.position.items())
        health = "ok" if device.healthy else f"FAULT, reconnecting: {device.error}"
        lines.append((name, f"{device.identity['model']} ({device.driver}){position}: {health}"))
    for name, section in (now.model_extra or {}).items():
        if isinstance(section, dict):
            facts = {
                k: v for k, v in section.items() if isinstance(v, str | int | float) and v != ""
            }
            shown = (
                f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in facts.items()
            )
            lines += [(name, ", ".join(shown))] if facts else []
    lines += [("ended", describe_end(end)) for end in now.runs[-3:]]
    width = max(len(label) for label, _ in lines)
    for label, text in lines:
        print(f"{label:{width}}  {text}")
