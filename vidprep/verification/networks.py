"""Calls into the image and video models of transformers. They run in a child process."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vidprep import extras, heartbeat
from vidprep.readers.frame_reader import read_video
from vidprep.verification.fidelity.metrics import Pixels, Plane


class Description(NamedTuple):
    """What a model takes and gives, by its configuration."""

    frames: int | None
    """The number of frames that a video model was trained on. None for an image model."""
    is_zero_shot: bool
    classes: tuple[str, ...]
    """A classifier's own class names, in the order of its scores."""


class Answer(NamedTuple):
    """A video model's embedding of a clip as a unit vector, and its best class if it has any."""

    embedding: Plane
    top1: int | None


def unit(vectors: Plane) -> Plane:
    scaled: Plane = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


@cache
def describe(name: str) -> Description:
    import transformers

    config = transformers.AutoConfig.from_pretrained(name)
    if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise ValueError("it writes text; give an image model, X-CLIP or a video classifier")
    vision = getattr(config, "vision_config", config)
    frames = getattr(vision, "num_frames", None) or getattr(vision, "frames_per_clip", None)
    # Any other checkpoint would load with a classifier of random weights.
    is_classifier = any("ForVideoClassification" in each for each in config.architectures or ())
    classes = [config.id2label[n] for n in range(config.num_labels)] if is_classifier else []
    return Description(frames, config.model_type == "xclip", tuple(classes))


@cache
def _model(name: str) -> tuple[Any, Any]:
    import transformers

    about = describe(name)
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name)
    except (OSError, ValueError):
        if not about.frames:
            raise
        if not extras.installed("torchvision"):
            raise OSError(
                "it has no image processor's settings (preprocessor_config.json). Save those with "
                "it, or if it has a video processor's, install torchvision"
            ) from None
        processor = transformers.AutoVideoProcessor.from_pretrained(name)
    kind = transformers.AutoModelForVideoClassification if about.classes else transformers.AutoModel
    return processor, kind.from_pretrained(name).float().eval()


def _pixel_values(name: str, frames: Any) -> Any:
    """Return what the model's own processor makes of frames, as `[N, 3, H, W]`."""
    images = [np.ascontiguousarray(frame) for frame in frames]
    inputs = _model(name)[0](images, input_data_format="channels_last", return_tensors="pt")
    pixels = inputs.get("pixel_values_videos", inputs.get("pixel_values"))
    return pixels.flatten(end_dim=-4)


def embed_frames(name: str, frames: list[Pixels]) -> Plane:
    """Return an image model's embedding of each frame as a unit vector, one to a row."""
    import torch

    model, pixels = _model(name)[1], _pixel_values(name, frames)
    with torch.inference_mode():
        result = getattr(model, "get_image_features", model)(pixel_values=pixels)
    if not torch.is_tensor(result):
        pooled = getattr(result, "pooler_output", None)
        result = result.last_hidden_state[:, 0] if pooled is None else pooled
    return unit(result.flatten(1).float().numpy())


@cache
def _with_labels(name: str, labels: tuple[str, ...]) -> Any:
    """Return X-CLIP with the labels encoded once, as it would otherwise do for every clip."""
    import transformers

    model, tokenizer = _model(name)[1], transformers.AutoTokenizer.from_pretrained(name)
    encoded = model.text_model(
        **tokenizer(list(labels), padding=True, truncation=True, return_tensors="pt")
    )
    model.text_model.forward = lambda **_: encoded
    return model


def ask_about_clip(name: str, labels: tuple[str, ...], frames: Pixels) -> Answer:
    """Run a video model on one clip. A zero-shot model chooses among `labels`, if there are any."""
    import torch

    about, model, scores = describe(name), _model(name)[1], None
    pixels = _pixel_values(name, frames)[None]
    with torch.inference_mode():
        if about.is_zero_shot:
            result = _with_labels(name, labels or ("",))(pixel_values=pixels)
            embedding, scores = result.video_embeds, result.logits_per_video if labels else None
        elif about.classes:  # The embedding is what its last layer is given.
            given: list[Any] = []
            with model.classifier.register_forward_pre_hook(lambda _, inputs: given.extend(inputs)):
                scores = model(pixels).logits
            embedding = given[0]
        else:
            embedding = model(pixels).last_hidden_state.mean(dim=1)
    return Answer(unit(embedding[0].numpy()), None if scores is None else int(scores.argmax()))


def ask_about_video(
    name: str, labels: tuple[str, ...], path: str, clips: list[tuple[int, ...]]
) -> list[Answer]:
    """Run a video model on each of these lists of a file's frame numbers."""
    numbers = sorted({number for clip in clips for number in clip})
    frames, answers = read_video(path, numbers), {}
    for clip in set(clips):
        answers[clip] = ask_about_clip(name, labels, frames[np.searchsorted(numbers, clip)])
        heartbeat.beat()
    return [answers[clip] for clip in clips]
