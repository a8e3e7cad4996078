"""What goes into a comparison, and what comes of it."""

from dataclasses import dataclass, field

from vidprep.evaluate.fidelity.metrics import Pixels
from vidprep.recipe import Recipe
from vidprep.records import Record


@dataclass(frozen=True)
class Sampled:
    """Frames of an output, read by random seeks."""

    times: list[float]
    frames: dict[int, Pixels]

    @property
    def step(self) -> float | None:
        return self.times[-1] / (len(self.times) - 1) if len(self.times) > 1 else None


@dataclass(frozen=True)
class Case:
    """Without a record and a recipe, the output is another tool's."""

    sampled: Sampled
    record: Record | None = None
    recipe: Recipe | None = None
    min_psnr: float | None = None
    keep_frames: bool = False


@dataclass(frozen=True)
class KeptFrame:
    output: Pixels
    source: Pixels
    next_in_source: Pixels
    psnr: float


@dataclass
class Verdict:
    psnrs: list[float]
    ssims: list[float]
    offset: float = 0.0
    """Seconds from each moment to the source frame that is shown; negative where it lags."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    frames: list[KeptFrame] = field(default_factory=list)
    """Only if asked for."""
