"""What each experiment gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from numpy.typing import NDArray

Array = NDArray[Any]


class Finding(NamedTuple):
    """A measured number, and the bounds that it should keep, if any."""

    quantity: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def target(self) -> str:
        bounds = ("at least", self.at_least), ("at most", self.at_most)
        return ", ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


@dataclass(frozen=True)
class Study:
    name: str
    """Of its picture's file."""
    figure: Figure
    findings: list[Finding]


def panels(rows: int, columns: int, size: tuple[float, float], **shared: Any) -> tuple[Figure, Any]:
    """A figure, and a flat array of its axes."""
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared).ravel()
