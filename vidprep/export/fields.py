"""Fields holds what the user said of an annotation file's fields."""

from collections.abc import Sequence
from dataclasses import dataclass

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
