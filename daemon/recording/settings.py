"""The `[recording]` table."""

from pathlib import Path

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from stokesd.protocol.recording_writer import SYNC_INTERVAL_S
from stokesd.protocol.strict import Strict

MB = 10**6


class RecordingSettings(Strict):
    folder: Path = Path("recordings")
    """Commands read and write nowhere else."""
    products: tuple[str, ...] = Field(("raw",), min_length=1)
    sync_interval_s: PositiveFloat = SYNC_INTERVAL_S
    queue_mb: PositiveInt = 512
    """Frames that may wait for the disk."""
    memory_mb: PositiveInt = 2048
    """The most that a burst, or the last seconds, may hold."""
    history_s: PositiveFloat | None = None
    """Keep so many seconds of raw frames in memory, to be saved on request."""
    keep_free_mb: NonNegativeInt = 256
    stall_timeout_s: PositiveFloat = 15.0
