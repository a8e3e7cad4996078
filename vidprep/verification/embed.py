"""The measurement of what an image model notices of the compression, in a child process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from msgspec import Meta

from vidprep import extras
from vidprep.errors import UsageError, VideoError
from vidprep.settings import checked, option
from vidprep.verification import networks
from vidprep.verification.fidelity.case import KeptFrame
from vidprep.verification.fidelity.metrics import Pixels, Plane
from vidprep.workers.child import Child
from vidprep.workers.limits import usable_cores

DEFAULT_MODEL = "openai/clip-vit-base-patch32"
_LOAD_SECONDS = 1800
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class EmbedResult:
    """Cosine similarities between an image model's embeddings of outputs and their sources."""

    model: str
    clips: int
    frame_cosine: float
    worst_frame_cosine: float
    clip_cosine: float
    worst_clip_cosine: float
    retrieval: float
    """The share of the checked outputs whose nearest source, by embedding, is their own."""
    yardstick: float
    """The mean cosine between embeddings of consecutive source frames, as a baseline."""
    min_cosine: float | None = None

    @property
    def ok(self) -> bool:
        return self.min_cosine is None or self.frame_cosine >= self.min_cosine


def choose_model(embed: str | bool | None, min_cosine: float | None) -> str | None:
    """Validate both settings, and return the model's name (the default for True) or None."""
    embed = checked("embed", embed or None, str | bool | None, "a model's name or folder, or True")
    checked("min_cosine", min_cosine, Annotated[float, Meta(gt=0, lt=1)] | None, "between 0 and 1")
    if min_cosine is not None and not embed:
        raise UsageError(
            f"{option('min_cosine')} needs a model to measure with: add {option('embed')}"
        )
    return DEFAULT_MODEL if embed is True else embed or None


class Model:
    """A model of transformers, which runs in a child process."""

    def __init__(self, name: str) -> None:
        for module in ("torch", "transformers", "PIL"):
            extras.require(module, extra="embed", purpose=option("embed"))
        self.name, self._child = name, Child(threads=usable_cores())
        self.about = self.first_call(networks.describe)

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call any function in the model's process."""
        return self._child.call(function, *arguments, timeout=_LOAD_SECONDS)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function of `networks` with the model's name and these arguments."""
        return self.run(function, self.name, *arguments)

    def first_call(self, function: Callable[..., T], *arguments: Any, doing: str = "load") -> T:
        """Make a call that tries the model out, and raise UsageError if it fails."""
        try:
            return self.call(function, *arguments)
        except VideoError as error:
            self.close()
            lines = error.message.partition(": ")[2].strip().splitlines()
            reason = lines[0] if lines else error.message
            raise UsageError(f"cannot {doing} the model {self.name!r}: {reason}") from None

    def close(self) -> None:
        self._child.close()


class Embedder:
    """An image model, which embeds pairs of frames and keeps their cosines."""

    def __init__(self, model: Model) -> None:
        if model.about.frames:
            raise UsageError(f"{model.name} is a video model, which only verify takes")
        self._model = model
        self._frames: list[float] = []
        self._yardsticks: list[float] = []
        self._clips: list[Plane] = []
        model.first_call(networks.embed_frames, [np.zeros((32, 32, 3), np.uint8)])

    def vectors(self, frames: list[Pixels]) -> Plane:
        """Return the embedding of each frame as a unit vector, one to a row."""
        return self._model.call(networks.embed_frames, frames)

    def add(self, frames: list[KeptFrame]) -> None:
        ours = self.vectors([frame.output for frame in frames])
        theirs = self.vectors([frame.source for frame in frames])
        following = self.vectors([frame.next_in_source for frame in frames])
        self._frames += (ours * theirs).sum(axis=1).tolist()
        self._yardsticks += (theirs * following).sum(axis=1).tolist()
        self._clips.append(networks.unit(np.stack([ours.mean(axis=0), theirs.mean(axis=0)])))

    def result(self, min_cosine: float | None) -> EmbedResult | None:
        if not self._clips:
            return None
        ours, theirs = np.stack(self._clips, axis=1)
        own = (ours * theirs).sum(axis=1)
        hits = [
            (theirs @ clip).max() <= cosine + 1e-6 for clip, cosine in zip(ours, own, strict=True)
        ]
        return EmbedResult(
            model=self._model.name,
            clips=len(own),
            frame_cosine=round(float(np.mean(self._frames)), 4),
            worst_frame_cosine=round(min(self._frames), 4),
            clip_cosine=round(float(own.mean()), 4),
            worst_clip_cosine=round(float(own.min()), 4),
            retrieval=round(float(np.mean(hits)), 4),
            yardstick=round(float(np.mean(self._yardsticks)), 4),
            min_cosine=min_cosine,
        )
