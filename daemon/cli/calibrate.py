"""`calibrate`: guided on a running daemon, or from files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from stokesd.daemon.calibration.steps import StepRequest, waveplate_instruction
from stokesd.daemon.cli.assignments import parse_assignments
from stokesd.daemon.cli.options import DEFAULT_CONTROL, ControlOption, KeysOption, connect
from stokesd.protocol import Calibration, Client, CommandError
from stokesd.protocol.strict import suggestion, validate

_STEP_TIMEOUT_S = 600.0


def _option(help: str, metavar: str = "PATH", *names: str, panel: str = "From files") -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


def calibrate(
    steps: Annotated[
        list[str] | None,
        typer.Argument(
            help="Only these steps of a running daemon; by default it guides through all."
        ),
    ] = None,
    option: Annotated[
        list[str] | None,
        _option("Of a step, such as allow_reflector=true.", "KEY=VALUE", panel="Options"),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not wait for Enter.")] = False,
    opposite_sides: Annotated[
        bool, typer.Option("--opposite-sides", help="The mirrors lie either side of zero delay.")
    ] = False,
    background: Annotated[Path | None, _option("Records with the sample arm blocked.")] = None,
    mirror_a: Annotated[Path | None, _option("A mirror at one depth.")] = None,
    mirror_b: Annotated[Path | None, _option("At another, on the side where samples go.")] = None,
    sharpness: Annotated[Path | None, _option("A sample with a sharp surface.")] = None,
    scatterer: Annotated[Path | None, _option("A scatterer without birefringence.")] = None,
    waveplate: Annotated[
        list[str] | None, _option("A waveplate at an angle; give four or more.", "DEGREES=PATH")
    ] = None,
    input_states: Annotated[
        str | None, _option("depth-encoded (the default), alternating or single.", "MODE")
    ] = None,
    layout: Annotated[
        list[str] | None,
        _option("How the files hold their frames, as in replay.", "KEY=VALUE", "--layout", "-l"),
    ] = None,
    base: Annotated[Path | None, _option("A calibration to carry on from.")] = None,
    output: Annotated[Path, _option("The new calibration.", "PATH", "--output", "-o")] = Path(
        "calibration.npz"
    ),
    show: Annotated[Path | None, _option("Report on a calibration, and plot it.")] = None,
    control: ControlOption = DEFAULT_CONTROL,
    keys: KeysOption = None,
) -> None:
    """Calibrate a running rig step by step, or an OCT rig from files."""
    options = parse_assignments(option or [])
    if opposite_sides:
        options["opposite_sides"] = True
    given = {
        "background": background,
        "mirror_a": mirror_a,
        "mirror_b": mirror_b,
        "sharpness": sharpness,
        "scatterer": scatterer,
    }
    files: list[tuple[dict[str, Any], Path]] = [
        ({"step": step, **options}, path) for step, path in given.items() if path
    ]
    for text in waveplate or ():
        angle, equals, name = text.partition("=")
        if not equals:
            raise ValueError(f"--waveplate takes DEGREES=PATH, not {text!r}")
        files.append(({"step": "waveplate", "angle_deg": angle}, Path(name)))
    if bool(files) + bool(show) + bool(steps) > 1 or (
        not files and (base or layout or input_states)
    ):
        raise ValueError("give the steps of a running daemon, or files, or --show: one of them")
    if files:
        _from_files(files, input_states, layout, base, output)
    elif show:
        _report(show)
    else:
        with connect(control, keys) as client:
            _guide(client, steps or [], options, ask=not yes)


def _from_files(
    files: list[tuple[dict[str, Any], Path]],
    input_states: Any,
    layout: list[str] | None,
    base: Path | None,
    output: Path,
) -> None:
    from stokesd.daemon.calibration.files import calibrate_files
    from stokesd.daemon.cli.offline_options import parse_layout

    steps = [request["step"] for request, _ in files]
    if "mirror_a" in steps and "mirror_b" not in steps:
        raise ValueError("--mirror-a needs --mirror-b")
    if 0 < len({request["angle_deg"] for request, _ in files if "angle_deg" in request}) < 4:
        raise ValueError("--waveplate needs four angles or more")
    if output.exists():
        raise ValueError(f"{output} exists, and is never replaced: give another --output")
    calibration = calibrate_files(
        [(validate(StepRequest, request), path) for request, path in files],
        input_states=input_states,
        layout=parse_layout(layout),
        base=Calibration.load(base) if base else None,
    )
    calibration.save(output)
    _report(output)
    _tell_use(output)


def _steps(client: Client) -> dict[str, Any]:
    return {step["name"]: step for step in client.command("calibration_steps")["steps"]}


def _guide(client: Client, names: list[str], options: Mapping[str, Any], ask: bool) -> None:
    known = _steps(client)
    for name in set(names) - set(known):
        raise ValueError(f"this rig has no step {name!r}; {suggestion(name, known)}")
    chosen = [known[name] for name in names or known]
    for key in set(options).difference(*(step.get("options", ()) for step in chosen)):
        raise ValueError(f"none of these steps has the option {key!r}")
    saved = None
    try:
        for step in chosen:
            own = {key: value for key, value in options.items() if key in step.get("options", ())}
            print(f"\n{step['name']}: {_instruction(client, step['name'], own)}")
            if step["optional"] and not names and not (ask and typer.confirm("Do this step?")):
                print("  skipped")
                continue
            saved = _do_step(client, {"step": step["name"], **own}, ask) or saved
    finally:
        if saved:
            if saved.exists():
                _plot(saved, Calibration.load(saved))
            _tell_use(saved)


def _instruction(client: Client, name: str, options: Mapping[str, Any]) -> str:
    """Asked for anew, since the waveplate's angle depends on what has been measured."""
    if "angle_deg" in options:
        request = validate(StepRequest, {"step": name, **options})
        return waveplate_instruction(request.angle_deg or 0.0)
    return str(_steps(client)[name]["instruction"])


def _do_step(client: Client, request: dict[str, Any], ask: bool) -> Path | None:
    """Returns the file that the daemon saved. A refused step is offered again."""
    saved = None
    while True:
        if ask:
            typer.prompt("Press Enter when ready", "", show_default=False)
        try:
            result = client.command("calibrate", request, timeout_s=_STEP_TIMEOUT_S)
        except CommandError as error:
            if ask and typer.confirm(f"{error}\nTry again?", default=True):
                print(_instruction(client, request["step"], request))
                continue
            raise
        print("\n".join(_lines(result["report"])))
        if result.get("not_in_force"):
            print(f"  saved, but not in force: {result['not_in_force']}")
        saved = Path(result["path"]) if result.get("path") else saved
        if not result.get("repeat"):
            return saved
        if "angle_deg" in request:
            print("  nothing is saved before the fourth angle; run this step at the others")
            return saved
        print(result.get("instruction", "Once more."))


def _lines(report: Any) -> list[str]:
    if not isinstance(report, Mapping):
        return [f"  {_short(report)}"]
    return [f"  {key}: {_short(value)}" for key, value in report.items()]


def _short(value: Any) -> str:
    return json.dumps(json.loads(json.dumps(value), parse_float=lambda x: float(f"{float(x):.6g}")))


def _all_lines(calibration: Calibration) -> list[str]:
    return [line for step, report in calibration.report.items() for line in (step, *_lines(report))]


def _report(path: Path) -> None:
    calibration = Calibration.load(path)
    print("\n".join(_all_lines(calibration)))
    _plot(path, calibration)


def _plot(path: Path, calibration: Calibration) -> None:
    if calibration.rig not in ("oct", "psoct"):
        return
    from stokesd.daemon.calibration.plot import plot_calibration

    picture = path.with_name(f"{path.name}.png")
    if not picture.exists():
        plot_calibration(calibration, _all_lines(calibration), picture)
    print(f"\nplot: {picture}")


def _tell_use(path: Path) -> None:
    quoted = json.dumps(str(path.absolute()), ensure_ascii=False)
    print(f"To start with it, add to the configuration:\n[calibration]\nfile = {quoted}")
