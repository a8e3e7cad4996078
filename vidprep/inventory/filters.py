"""Filters choose the rows that `scan` writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from msgspec import Meta

from vidprep.checks import at_least, checked, unknown_name_error
from vidprep.errors import UsageError
from vidprep.inventory.findings import CONTENT_FLAGS, Finding, Part

DROPS = ("broken", "duplicate", *CONTENT_FLAGS)


@dataclass(frozen=True)
class Filters:
    """The docstring of `scan` describes each of these fields."""

    min_duration: float | None
    max_duration: float | None
    min_size: int | None
    drop: frozenset[str]

    @classmethod
    def checked(
        cls,
        min_duration: float | None,
        max_duration: float | None,
        min_size: int | None,
        drop: str | Sequence[str],
        *,
        content: bool,
    ) -> Self:
        seconds = Annotated[float, Meta(ge=0)] | None
        shortest = checked("min_duration", min_duration, seconds, "seconds from 0 up")
        longest = checked("max_duration", max_duration, seconds, "seconds from 0 up")
        if None not in (shortest, longest) and shortest > longest:
            raise UsageError(f"min_duration ({shortest:g}) is above max_duration ({longest:g})")
        at_least(1, min_size=min_size)
        given = checked("drop", [drop] if isinstance(drop, str) else drop, list[str], "names")
        names = [name.strip() for names in given for name in names.split(",")]
        for name in names:
            if name not in DROPS:
                raise unknown_name_error("reason to drop", name, DROPS)
            if name in CONTENT_FLAGS and not content:
                raise UsageError(f"--drop {name} needs frames to be decoded: add --content")
        return cls(shortest, longest, min_size, frozenset(names))

    def reasons(self, finding: Finding, part: Part, *, is_duplicate: bool = False) -> list[str]:
        """Return every reason to drop a row. No limit applies to a value that is unknown."""
        found = [*(part.flags or ()), *["broken"] * bool(part.error), *["duplicate"] * is_duplicate]
        reasons = [name for name in found if name in self.drop]
        if part.duration is not None:
            if self.min_duration is not None and part.duration < self.min_duration:
                reasons.append("min-duration")
            if self.max_duration is not None and part.duration > self.max_duration:
                reasons.append("max-duration")
        if (video := finding.video) and min(video.width, video.height) < (self.min_size or 0):
            reasons.append("min-size")
        return reasons
