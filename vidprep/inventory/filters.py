"""The limits on duration and size, and the kinds of fault, by which `scan` drops rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from msgspec import Meta

from vidprep.errors import UsageError
from vidprep.inventory.findings import CONTENT_FLAGS, Finding, Part
from vidprep.settings import at_least, checked, comma_separated, option, unknown_name_error

DROPS = ("broken", "duplicate", *CONTENT_FLAGS)


@dataclass(frozen=True)
class Filters:
    """The limits on seconds and short side, and the faults, by which `scan` drops table rows."""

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
        names = comma_separated("drop", drop)
        for name in names:
            if name not in DROPS:
                raise unknown_name_error("reason to drop", name, DROPS)
            if name in CONTENT_FLAGS and not content:
                raise UsageError(
                    f"finding {name} videos needs decoded frames: add {option('content', True)}"
                )
        return cls(shortest, longest, min_size, frozenset(names))

    def reasons(self, finding: Finding, part: Part, *, is_duplicate: bool = False) -> list[str]:
        """Return every reason to drop a row. No limit applies to a value that is unknown."""
        found = {"broken": part.error, "duplicate": is_duplicate}
        names = (*(part.flags or ()), *(name for name in found if found[name]))
        reasons = [name for name in names if name in self.drop]
        if "broken" in reasons and part.error and part.error.kind == "too-short" and part.duration:
            reasons[reasons.index("broken")] = "too-short"
        if part.duration is not None:
            if self.min_duration is not None and part.duration < self.min_duration:
                reasons.append("min-duration")
            if self.max_duration is not None and part.duration > self.max_duration:
                reasons.append("max-duration")
        if (video := finding.video) and min(video.width, video.height) < (self.min_size or 0):
            reasons.append("min-size")
        return reasons
