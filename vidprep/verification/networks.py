"""Calls into the image and video models of transformers. They run in a child process."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vidprep import extras, heartbeat
from vidprep.verification.fidelity.metrics import Pixels, Plane

_FRAMES_IN_A_BATCH, _TEXTS_IN_A_BATCH = 32, 128


class Network(NamedTuple):
    """A model's name or folder, and the torch device that it runs on."""

    name: str
    device: str


class Description(NamedTuple):
    """What a model takes and gives, by its configuration."""

    frames: int | None
    """The number of frames that a video model was trained on. None for an image model."""
    takes_text: bool
    classes: tuple[str, ...]
    """A classifier's own class names, in the order of its scores."""


class Answer(NamedTuple):
    """What a model makes of one clip. Embeddings are unit vectors."""

    embedding: Plane
    scores: Plane
    """A classifier's score for each class, or else the clip's similarity to each text."""
    frames: Plane | None = None
    """An image model's embedding of each frame. The clip's is their mean."""


def unit(vectors: Plane) -> Plane:
    scaled: Plane = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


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
    return Description(frames, hasattr(config, "text_config"), tuple(classes))


@cache
def _processor(name: str) -> Any:
    import transformers

    try:
        return transformers.AutoImageProcessor.from_pretrained(name)
    except (OSError, ValueError):
        if not describe(name).frames:
            raise
        if not extras.installed("torchvision"):
            raise OSError(
                "it has no image processor's settings (preprocessor_config.json). Save those with "
                "it, or if it has a video processor's, install torchvision"
            ) from None
        return transformers.AutoVideoProcessor.from_pretrained(name)


@cache
def _model(network: Network) -> Any:
    import transformers

    is_classifier = bool(describe(network.name).classes)
    kind = transformers.AutoModelForVideoClassification if is_classifier else transformers.AutoModel
    return kind.from_pretrained(network.name).float().eval().to(network.device)


def _pooled(result: Any) -> Any:
    """Return a vector for each input, from any of the kinds of result that models give."""
    if not hasattr(result, "flatten"):
        pooled = getattr(result, "pooler_output", None)
        result = result.last_hidden_state[:, 0] if pooled is None else pooled
    return result.flatten(1)


@cache
def _encoded_texts(network: Network, texts: tuple[str, ...]) -> Any:
    import torch
    import transformers

    model, tokenizer = _model(network), transformers.AutoTokenizer.from_pretrained(network.name)
    # X-CLIP goes on to adapt each text to each clip.
    encode = model.text_model if describe(network.name).frames else model.get_text_features
    # SigLIP takes its embedding from the last place, whether or not that is padding.
    padding = "max_length" if "siglip" in model.config.model_type else True
    length, encoded = model.config.text_config.max_position_embeddings, []
    for start in range(0, len(texts), _TEXTS_IN_A_BATCH):
        batch = list(texts[start : start + _TEXTS_IN_A_BATCH])
        tokens = tokenizer(
            batch, padding=padding, truncation=True, max_length=length, return_tensors="pt"
        )
        encoded.append(_pooled(encode(**tokens.to(network.device))))
        heartbeat.beat()
    return torch.cat(encoded)


def _ask_image_model(
    network: Network, texts: tuple[str, ...], pixels: Any, clips: list[list[int]]
) -> list[Answer]:
    import torch

    encode = getattr(model := _model(network), "get_image_features", model)
    batches = [_pooled(encode(pixel_values=each)) for each in pixels.split(_FRAMES_IN_A_BATCH)]
    frames = unit(torch.cat(batches).cpu().numpy())
    means = unit(np.stack([frames[clip].mean(axis=0) for clip in clips]))
    scores = means @ (_unit_texts(network, texts) if texts else means[:0]).T
    return [*map(Answer, means, scores, (frames[clip] for clip in clips))]


@cache
def _unit_texts(network: Network, texts: tuple[str, ...]) -> Plane:
    return unit(_encoded_texts(network, texts).cpu().numpy())


def _ask_video_model(network: Network, texts: tuple[str, ...], clips: Any) -> list[Answer]:
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    about, model = describe(network.name), _model(network)
    if about.takes_text:  # X-CLIP would encode the texts again for every batch.
        encoded = _encoded_texts(network, texts or ("",))
        model.text_model.forward = lambda **_: BaseModelOutputWithPooling(encoded, encoded)
        result = model(pixel_values=clips)
        embeddings, scores = result.video_embeds, result.logits_per_video[:, : len(texts)]
    elif about.classes:  # The embedding is what its last layer is given.
        given: list[Any] = []
        with model.classifier.register_forward_pre_hook(lambda _, inputs: given.extend(inputs)):
            scores = model(clips).logits
        embeddings = given[0]
    else:
        embeddings = model(clips).last_hidden_state.mean(dim=1)
        scores = embeddings[:, :0]
    return [*map(Answer, unit(embeddings.cpu().numpy()), scores.cpu().numpy())]


def ask(
    network: Network, texts: tuple[str, ...], frames: Sequence[Pixels], clips: list[list[int]]
) -> list[Answer]:
    """Run a model on clips, each of which is a list of places in `frames`."""
    import torch

    inputs = _processor(network.name)(
        list(frames), input_data_format="channels_last", return_tensors="pt"
    )
    pixels = inputs.get("pixel_values_videos", inputs.get("pixel_values"))
    pixels = pixels.flatten(end_dim=-4).to(network.device)
    with torch.inference_mode():
        if not describe(network.name).frames:
            return _ask_image_model(network, texts, pixels, clips)
        batches = torch.tensor(clips).split(max(1, _FRAMES_IN_A_BATCH // len(clips[0])))
        return [each for at in batches for each in _ask_video_model(network, texts, pixels[at])]
