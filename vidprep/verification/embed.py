"""The measurement of what an image model notices of the compression, in a child process."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from vidprep import extras
from vidprep.errors import UsageError, VideoError
from vidprep.settings import checked, option
from vidprep.verification.fidelity.case import KeptFrame
from vidprep.verification.fidelity.metrics import Pixels, Plane
from vidprep.workers.child import Child
from vidprep.workers.limits import usable_cores

DEFAULT_MODEL = "openai/clip-vit-base-patch32"
_LOAD_SECONDS = 1800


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
    """Validate both settings, and return the image model's name (the default for True) or None."""
    embed = checked("embed", embed or None, str | bool | None, "a model's name or folder, or True")
    checked("min_cosine", min_cosine, Annotated[float, Meta(gt=0, lt=1)] | None, "between 0 and 1")
    if min_cosine is not None and not embed:
        raise UsageError(
            f"{option('min_cosine')} needs a model to measure with: add {option('embed')}"
        )
    return DEFAULT_MODEL if embed is True else embed or None


@cache
def _model(name: str) -> tuple[Any, Any]:
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(name)
    return processor, transformers.AutoModel.from_pretrained(name).eval()


def _embed(name: str, frames: list[Pixels]) -> Plane:
    import torch

    processor, model = _model(name)
    images = [np.ascontiguousarray(frame) for frame in frames]
    pixels = processor(images=images, input_data_format="channels_last", return_tensors="pt")
    with torch.inference_mode():
        result = getattr(model, "get_image_features", model)(pixel_values=pixels["pixel_values"])
    if not torch.is_tensor(result):
        pooled = getattr(result, "pooler_output", None)
        result = result.last_hidden_state[:, 0] if pooled is None else pooled
    return _unit(result.flatten(1).float().numpy())


def _unit(vectors: Plane) -> Plane:
    unit: Plane = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit


class Embedder:
    """An image model in a child process, which embeds pairs of frames and keeps their cosines."""

    def __init__(self, model: str) -> None:
        for module in ("torch", "transformers", "PIL"):
            extras.require(module, extra="embed", purpose=option("embed"))
        self._model, self._child = model, Child(threads=usable_cores())
        self._frames: list[float] = []
        self._yardsticks: list[float] = []
        self._clips: list[Plane] = []
        try:
            self.vectors([np.zeros((32, 32, 3), np.uint8)])
        except VideoError as error:
            self.close()
            reason = error.message.partition(": ")[2].partition("\n")[0] or error.message
            raise UsageError(f"cannot load the image model {model!r}: {reason}") from None

    def vectors(self, frames: list[Pixels]) -> Plane:
        """Return the embedding of each frame as a unit vector, one to a row."""
        return self._child.call(_embed, self._model, frames, timeout=_LOAD_SECONDS)

    def add(self, frames: list[KeptFrame]) -> None:
        ours = self.vectors([frame.output for frame in frames])
        theirs = self.vectors([frame.source for frame in frames])
        following = self.vectors([frame.next_in_source for frame in frames])
        self._frames += (ours * theirs).sum(axis=1).tolist()
        self._yardsticks += (theirs * following).sum(axis=1).tolist()
        self._clips.append(_unit(np.stack([ours.mean(axis=0), theirs.mean(axis=0)])))

    def result(self, min_cosine: float | None) -> EmbedResult | None:
        if not self._clips:
            return None
        ours, theirs = np.stack(self._clips, axis=1)
        own = (ours * theirs).sum(axis=1)
        hits = [
            (theirs @ clip).max() <= cosine + 1e-6 for clip, cosine in zip(ours, own, strict=True)
        ]
        return EmbedResult(
            model=self._model,
            clips=len(own),
            frame_cosine=round(float(np.mean(self._frames)), 4),
            worst_frame_cosine=round(min(self._frames), 4),
            clip_cosine=round(float(own.mean()), 4),
            worst_clip_cosine=round(float(own.min()), 4),
            retrieval=round(float(np.mean(hits)), 4),
            yardstick=round(float(np.mean(self._yardsticks)), 4),
            min_cosine=min_cosine,
        )

    def close(self) -> None:
        self._child.close()
