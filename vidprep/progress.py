"""The progress that long commands report to a callback."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """How far a run is, in videos. `total` grows for as long as the run is `searching` for more."""

    done: int
    total: int
    failed: int
    skipped: int
    searching: bool
    underway: float = 0.0
    """The sum of the finished fractions, each from 0 to 1, of the videos now being compressed."""
