"""`validate`."""

from pathlib import Path
from typing import Annotated

import typer


def validate(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder for the results.")],
    seed: Annotated[int, typer.Option(min=0, help="Of the noise, fibres and speckle.")] = 0,
) -> None:
    """Reproduce Fig. 1 to 7 of the PS-OCT paper on simulated samples, as plots and a table."""
    from stokesd.daemon.validation.report import HEADER, studies, written

    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty; name a new folder")
    table, met = [HEADER], True
    print(HEADER)
    for study in studies(seed):
        table.append(written(study, folder))
        print(table[-1], flush=True)
        met = met and all(found.met for found in study.findings)
    (folder / "table.md").write_text("\n".join(table) + "\n", "utf-8")
    if not met:
        raise typer.Exit(1)
