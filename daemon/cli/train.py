"""`train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def train(
    recordings: Annotated[
        list[Path], typer.Argument(help="Sweeps, each of another target, or folders of them.")
    ],
    angle: Annotated[float, typer.Option(min=-360, max=360, help="The rotator's one angle.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model file.")],
    model: Annotated[str, typer.Option(help="dl-m1, dl-m2 or dilated.")] = "dl-m1",
    held_out: Annotated[
        int | None, typer.Option(min=1, help="Targets kept for scoring; by default one in ten.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Batches of seven crops, for dilated.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, help="Of the split and of the training.")] = 0,
) -> None:
    """Fit a model that estimates all four Stokes images from one shot."""
    import numpy as np
    from rich.console import Console
    from rich.progress import Progress

    from stokesd.daemon.training.evaluate import evaluate, markdown
    from stokesd.daemon.training.examples import RecordedTargets, crops, sweeps_in
    from stokesd.daemon.training.fit import ARCHITECTURES, fit
    from stokesd.protocol.model import Model
    from stokesd.protocol.strict import suggestion

    if (name := model.lower()) not in ARCHITECTURES:
        raise ValueError(f"there is no model {model!r}; {suggestion(model, ARCHITECTURES)}")
    if output.exists() or not output.absolute().parent.is_dir():
        raise ValueError(f"{output} must be a new file in a folder that exists")
    paths = sweeps_in(recordings)
    held_out = held_out or max(round(len(paths) / 10), 1)
    if len(paths) <= held_out:
        raise ValueError(
            f"training needs more sweeps than the {held_out} held out, and there are {len(paths)}"
        )
    trained = RecordedTargets(paths, angle).validity(name)
    rng = np.random.default_rng(seed)
    paths = [paths[index] for index in rng.permutation(len(paths))]
    testing = RecordedTargets(paths[:held_out], angle)
    training = RecordedTargets(paths[held_out:], angle).without(testing)
    if not training.paths:
        raise ValueError("every sweep shows a held-out target; training needs other targets too")
    for path in sorted({*paths[held_out:]} - {*training.paths}):
        print(f"left out {path}, which shows a held-out target")

    data = crops(training, len(training), rng)
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(f"training {name}", total=steps if ARCHITECTURES[name].relu else None)
        network = fit(name, data, steps, rng, lambda: bar.advance(task))
    scores = evaluate({name: network}, data, testing)
    Model(trained.model_copy(update={"scores": scores}), network.arrays()).save(output)

    kind = "simulated targets" if trained.simulated else "targets"
    print(f"trained on {len(training.paths)} {kind}, and scored on {held_out} others:")
    print(*(f"  {path}" for path in testing.paths), "", markdown(scores), "", sep="\n")
    print("R^2 near or below 0 means that the model knows nothing of that parameter.")
    print(f"saved {output}")
