"""What goes into a simulated bench's beam for each step of a calibration."""

from typing import Any

from stokesd.daemon.calibration.session import Session
from stokesd.daemon.calibration.steps import WAVEPLATE_ANGLES_DEG, StepRequest
from stokesd.protocol import Calibration
from stokesd.sim.psoct import PsOctBench, PsOctSimulation


def target(request: StepRequest, simulation: PsOctSimulation) -> dict[str, Any]:
    """Keys of `[simulation]`: what the step's instruction asks a user to do."""
    depths = simulation.depths
    plate = {"top_px": 0.2 * depths, "thickness_px": 0.3 * depths}
    near = min(max(0.2 * depths, 50), 0.4 * depths)
    side = -1 if request.opposite_sides else 1
    sample = {
        "background": {"kind": "nothing"},
        "mirror_a": {"kind": "mirror", "depth_px": near * side, "snr_db": 50},
        "mirror_b": {"kind": "mirror", "depth_px": 0.8 * depths, "snr_db": 50},
        "sharpness": {"kind": "glass", **plate},
        "scatterer": {"kind": "scatterer", "top_px": depths // 32, "snr_db": 27},
        "waveplate": {"kind": "waveplate", "angle_deg": request.angle_deg or 0.0, **plate},
    }[request.step]
    balance = request.step == "scatterer" and simulation.input_states != "single"
    return {"sample": sample, **({"fibres": "balanced"} if balance else {})}


def calibrate_simulation(rig: str, simulation: PsOctSimulation) -> Calibration:
    """Go through the steps with the bench's frames, knowing nothing else about it."""
    bench = PsOctBench(simulation)
    session = Session(rig, bench.format, simulation.input_states)
    requests = [
        StepRequest(step=name, allow_reflector=simulation.noiseless)
        for name, step in session.steps.items()
        if not step.optional
    ]
    if "waveplate" in session.steps:
        requests += [StepRequest(step="waveplate", angle_deg=at) for at in WAVEPLATE_ANGLES_DEG]
    try:
        for request in requests:
            lines = session.steps[request.step].lines
            frame = bench.with_sample(**target(request, simulation), a_lines=lines).frame()
            session.take(request, frame)
    except ValueError as error:
        raise ValueError(
            f"the simulated bench cannot be calibrated: {error}. To run it uncalibrated, "
            "set calibration.automatic = false"
        ) from None
    return session.calibration
