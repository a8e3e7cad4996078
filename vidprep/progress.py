"""Long commands report how far they are through this type."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """Progress says how far a run is, in videos. `total` grows until the search has ended."""

    done: int
    total: int
    failed: int
    skipped: int
    searching: bool
    underway: float = 0.0
    """This adds up the finished shares of the videos that are being compressed."""
