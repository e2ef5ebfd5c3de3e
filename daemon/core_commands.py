"""The commands that every rig has."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from stokesd.daemon.config import check_products
from stokesd.daemon.dispatch import SENDER
from stokesd.daemon.ports import Command
from stokesd.protocol import CommandError, Counters, Status
from stokesd.protocol.commands import NoArgs, Set, Start, Subscribed
from stokesd.protocol.events import State
from stokesd.protocol.version import VERSION

if TYPE_CHECKING:
    from stokesd.daemon.host import Host

SUBSCRIBE_TIMEOUT_S = 5.0


def status(host: Host) -> Status:
    # It takes no lock. The state follows from the run and the ends, so that the three agree.
    run, setup, ends = host.run, host.setup, list(host.ends.copy())
    state: State = "running" if run and all(end.run != run.id for end in ends) else "idle"
    sections = {name: part for service in host.services for name, part in service.status().items()}
    return Status(
        state=state,
        rig=host.rig.name,
        version=VERSION,
        instance=host.publisher.instance,
        stream=host.publisher.endpoint,
        simulated=host.devices.simulated,
        run=run.id if run else None,
        counters=run.backlog.counters() if run else Counters(),
        frame_rate_hz=run.frame_rate_hz if run and state == "running" else 0.0,
        latency_s=run.latency_s if run else None,
        processing_s=run.processing_s if run else None,
        runs=ends,
        devices={name: slot.status() for name, slot in host.devices.slots.items()},
        frame=asdict(setup.format),
        products=dict(host.rig.products),
        default_products=host.default_products,
        refused_products=dict(setup.processor.refused),
        subscribed=sorted(host.publisher.topics.intersection(["", *host.rig.products])),
        revision=setup.revision,
        settings=dict(host.settings()),
        calibration=setup.calibration.description() if setup.calibration else None,
        **{name: part for name, part in sections.items() if name not in Status.model_fields},
    )


def core_commands(host: Host) -> dict[str, Command]:
    def status_for_sender(_: NoArgs) -> dict[str, Any]:
        return status(host).model_dump() | {"may_control": SENDER.get().role == "control"}

    def start(args: Start) -> dict[str, Any]:
        with host.lock:
            run = host.run
            if run and host.source and args.frames is None and not run.info.cancel.is_set():
                return {"run": run.id}
            host.ensure_idle()
            return {"run": host.rig.start(host, args.frames)}

    def stop(_: NoArgs) -> dict[str, Any]:
        end = host.stop_run()
        return {"end": end.model_dump() if end else None}

    def shutdown(_: NoArgs) -> dict[str, Any]:
        host.exiting.set()
        return {}

    def subscribed(args: Subscribed) -> dict[str, Any]:
        check_products(host.rig, args.products)
        for name in args.products:
            if reason := host.setup.processor.refused.get(name):
                raise CommandError("refused", f"no {name}: {reason}")
        if not host.publisher.wait_for_topic(f"~{args.token}", SUBSCRIBE_TIMEOUT_S):
            message = f"no subscription arrived; this daemon streams on {host.publisher.endpoint}"
            raise CommandError("refused", message)
        return {}

    def schema(_: NoArgs) -> dict[str, Any]:
        rig = host.rig
        tables = {
            "processing": rig.Processing,
            "acquisition": rig.Acquiring,
            "simulation": rig.Simulation,
        }
        return {name: model.model_json_schema() for name, model in tables.items()}

    return {
        "status": Command(NoArgs, status_for_sender, read_only=True),
        "schema": Command(NoArgs, schema, read_only=True),
        "subscribed": Command(Subscribed, subscribed, read_only=True),
        "start": Command(Start, start),
        "stop": Command(NoArgs, stop),
        "set": Command(Set, lambda args: host.changes.apply(args.root)),
        "shutdown": Command(NoArgs, shutdown),
    }
