"""Where sources, recorders and commands plug into the daemon."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any, Protocol

from pydantic import BaseModel

from stokesd.daemon.acquisition import Acquisition, Product, Setup
from stokesd.drivers.kinds import RawFrame
from stokesd.protocol import RunEnd


class Source(Protocol):
    """The frames of one run: a free-running device, a stepped sweep or a file."""

    @property
    def lossless(self) -> bool:
        """True if it can wait for its consumers, who then get every frame."""

    @property
    def devices(self) -> Sequence[str]:
        """The devices that it drives, which nobody else touches until the run ends."""

    def frames(self, cancel: Event) -> Generator[RawFrame, None, None]:
        """Returning completes the run and raising fails it. The run always closes the generator,
        on the same thread, so that its `finally` leaves the hardware safe.
        """


@dataclass(frozen=True)
class RunInfo:
    id: str
    lossless: bool
    cancel: Event
    """Set when the run must end; a tap that waits watches it."""


class Tap:
    """Sees every acquisition, whatever live view skips. Override what you need.

    A tap stays attached across runs. It may wait in `acquired` and `produced` only if the run is
    lossless. It may detach itself from any of these methods.
    """

    def needs(self) -> frozenset[str]:
        """Computed products to deliver for the acquisition that `acquired` is about to get."""
        return frozenset()

    def began(self, run: RunInfo) -> None:
        """A run starts, or was going when the tap was attached."""

    def acquired(self, acquisition: Acquisition) -> None:
        """On the acquiring thread."""

    def produced(self, acquisition: Acquisition, products: Sequence[Product]) -> None:
        """On a processing thread, in order, for each acquisition of which something was needed."""

    def lost(self, count: int) -> None:
        """The device lost frames just before the next acquisition."""

    def unprocessed(self, acquisition: Acquisition, reason: str) -> None:
        """In place of `produced`: processing fell too far behind, or failed."""

    def ended(self, end: RunEnd) -> None:
        """After the run's last call, and before its end is announced."""

    def objection(self, keys: Sequence[str], setup: Setup) -> str | None:
        """Why the settings with these dotted `keys` must not change now, to give `setup`."""
        return None


@dataclass(frozen=True)
class Command:
    """`run` gets the validated `args` and returns plain values, on a worker thread.

    It may raise `ValueError`, `OSError`, `DeviceError` or `CommandError`.
    """

    args: type[BaseModel]
    run: Callable[[Any], Mapping[str, Any]]
    read_only: bool = False
    """Open to view-only keys."""


class Service(Protocol):
    """A feature with commands of its own, such as recording."""

    @property
    def commands(self) -> Mapping[str, Command]: ...

    def status(self) -> Mapping[str, Any]:
        """Sections to add to `status`, by name. Never waits."""

    def close(self) -> None:
        """At shutdown, after the last run has ended."""
