"""Fields holds what the user said of an annotation file's fields."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

from vidprep.checks import checked
from vidprep.errors import UsageError
from vidprep.lists.fields import Columns


@dataclass(frozen=True)
class Fields:
    """Each of these is a flag of `remap`."""

    video: str | None = None
    frames: Sequence[str] = ()
    one_based: bool = False
    count: str | None = None
    start: str | None = None
    end: str | None = None
    rates: Sequence[float] = ()
    times: Sequence[str] = ()
    fps: str | None = None
    width: str | None = None
    height: str | None = None
    strip_prefix: str | None = None

    @property
    def columns(self) -> Columns:
        return Columns(self.video, self.start, self.end, strip_prefix=self.strip_prefix)

    @property
    def names(self) -> tuple[str | None, ...]:
        """Return every field that was named."""
        own = self.count, self.start, self.end, self.fps, self.width, self.height
        return self.video, *self.frames, *self.times, *own


def field_names(value: str | Sequence[str] | None) -> list[str]:
    """Read one name or several, each of which may be a list with commas."""
    values = checked(
        "columns", [value] if isinstance(value, str) else value or (), list[str], "names"
    )
    return [name.strip() for names in values for name in names.split(",")]


def frame_rates(value: float | str | Sequence[float] | None) -> list[float]:
    if value is None or value == "":
        return []
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    with suppress(ValueError, ZeroDivisionError, OverflowError):
        rates = [float(Fraction(str(part))) for part in parts]
        if all(rate > 0 for rate in rates):
            return rates
    raise UsageError(f"--frame-rate must be rates above 0, such as 60 or 60,50, not {value!r}")
