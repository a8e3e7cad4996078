"""Inputs and results of the comparison of an output with its source."""

from dataclasses import dataclass, field

from vidprep.manifest.records import Done
from vidprep.recipe import Recipe
from vidprep.verification.fidelity.metrics import Pixels
from vidprep.verification.fidelity.sound import Excerpts


@dataclass(frozen=True)
class OutputSample:
    """All of an output's frame times in seconds, and a random sample of its frames by number."""

    times: list[float]
    frames: dict[int, Pixels]

    @property
    def size(self) -> tuple[int, int]:
        height, width = next(iter(self.frames.values())).shape[:2]
        return width, height

    @property
    def step(self) -> float | None:
        return self.times[-1] / (len(self.times) - 1) if len(self.times) > 1 else None


@dataclass(frozen=True)
class OutputUnderTest:
    """A sampled output to verify. `record` and `recipe` are None if another tool made it."""

    sampled: OutputSample
    record: Done | None = None
    recipe: Recipe | None = None
    min_psnr: float | None = None
    keep_frames: bool = False
    is_chunk: bool = False
    sound: Excerpts | None = None
    """Excerpts of its sound, or None if its recipe keeps none."""


@dataclass(frozen=True)
class KeptFrame:
    """An output frame and its source frame, kept for the report."""

    output: Pixels
    source: Pixels
    psnr: float


@dataclass
class ComparisonResult:
    """Quality measures and problems found for one output."""

    psnrs: list[float]
    ssims: list[float]
    offset: float = 0.0
    """Seconds by which the output's picture is ahead of its timestamps; negative if it lags."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    frames: list[KeptFrame] = field(default_factory=list)
    """The compared output frames with their source frames, if `keep_frames` was set."""
    needed_second_look: bool = False
    """Whether PyAV's first pass found a problem, so that the output was compared a second time."""
