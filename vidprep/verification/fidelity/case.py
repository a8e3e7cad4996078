"""These types hold what goes into a comparison, and what comes of it."""

from dataclasses import dataclass, field

from vidprep.manifest.records import Record
from vidprep.recipe import Recipe
from vidprep.verification.fidelity.metrics import Pixels


@dataclass(frozen=True)
class OutputSample:
    """An OutputSample holds an output's frame times, and some frames read by random seeks."""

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
    """An OutputUnderTest is a sample with its record and recipe, which another tool's lacks."""

    sampled: OutputSample
    record: Record | None = None
    recipe: Recipe | None = None
    min_psnr: float | None = None
    keep_frames: bool = False
    is_chunk: bool = False


@dataclass(frozen=True)
class KeptFrame:
    """A KeptFrame is a compared frame that is kept for the report or for an image model."""

    output: Pixels
    source: Pixels
    next_in_source: Pixels
    psnr: float


@dataclass
class ComparisonResult:
    """A ComparisonResult holds the measures and the problems of one output."""

    psnrs: list[float]
    ssims: list[float]
    offset: float = 0.0
    """The shown source frame is this many seconds from its moment, and negative if it lags."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    frames: list[KeptFrame] = field(default_factory=list)
    """These are filled in only for `keep_frames`."""
    needed_second_look: bool = False
    """The first comparison with PyAV found a problem too, so decord was not at fault."""
