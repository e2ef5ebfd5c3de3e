"""The arguments of the commands that make and read recordings."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from stokesd.protocol.strict import Strict


class Labelled(Strict):
    sample: str = Field("", max_length=200)
    notes: str = Field("", max_length=10_000)
    folder: str = Field("", max_length=200)
    """A sub-folder of the daemon's data folder."""


class Record(Labelled):
    """Record the current run from now on, or else the next run."""

    products: tuple[str, ...] | None = Field(None, min_length=1)
    frames: PositiveInt | None = None
    burst: bool = False
    """Hold all `frames` in memory, for a source that is faster than the disk."""
    force: bool = False
    """Start even if the disk seems too slow."""


class RecordLast(Labelled):
    """Save raw frames that `record_history` kept."""

    seconds: PositiveFloat | None = None
    """By default, all of them."""


class RecordHistory(Strict):
    seconds: PositiveFloat | None
    """How much to keep in memory from now on; None for nothing."""


class Fetch(Strict):
    """One recorded frame, by `seq` or by `index`; the last one if neither is given."""

    product: str
    recording: str | None = Field(None, max_length=400)
    """An id that `recordings` lists; by default the latest recording."""
    seq: NonNegativeInt | None = None
    index: int | None = None
    process: bool = False
    """Make a product that was not recorded, from the raw frame and the recorded settings."""
