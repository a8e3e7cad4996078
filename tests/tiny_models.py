"""Tiny models with seeded random weights. Call the functions that need torch in a child process."""

import json
import string

import pytest


def needs_models(test):
    return pytest.mark.slow(pytest.mark.needs("torch", "transformers")(test))


def save_all(root):
    import torch
    import transformers

    settings = {
        "image_size": 32,
        "patch_size": 8,
        "num_frames": 4,
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 32,
        "initializer_range": 0.5,  # So large that the pictures matter, and not only their places.
        "id2label": {n: f"<class {n}>" for n in range(200)},
    }
    kinds = {
        "videomae": transformers.VideoMAEForVideoClassification,
        "timesformer": transformers.TimesformerForVideoClassification,
        "backbone": transformers.VideoMAEModel,
    }
    size = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    for name, kind in kinds.items():
        torch.manual_seed(0)
        kind(kind.config_class(**settings)).save_pretrained(root / name)
        processor = {"image_processor_type": "VideoMAEImageProcessor", **size}
        (root / name / "preprocessor_config.json").write_text(json.dumps(processor))
    _save_with_text(root, {**settings, "id2label": None}, size)


def _save_with_text(root, vision, size):
    import tokenizers
    import torch
    import transformers

    letters = {letter: at for at, letter in enumerate(f"? {string.ascii_lowercase}.")}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="?"))
    del vision["id2label"]
    frames = vision.pop("num_frames")
    text = {key: value for key, value in vision.items() if key not in ("image_size", "patch_size")}
    text |= {"vocab_size": len(letters), "max_position_embeddings": 16, "eos_token_id": 28}
    across = {"mit_hidden_size": 32, "mit_intermediate_size": 32, "num_frames": frames}
    kinds = {
        "siglip": (transformers.SiglipModel, vision, {}),
        "xclip": (transformers.XCLIPModel, vision | across, {"projection_dim": 32}),
    }
    for name, (kind, own, more) in kinds.items():
        torch.manual_seed(0)
        config = kind.config_class(text_config=text, vision_config=own, **more)
        kind(config).save_pretrained(root / name)
        transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer,
            pad_token="?",
            model_input_names=["input_ids"]
            if name == "siglip"
            else ["input_ids", "attention_mask"],
        ).save_pretrained(root / name)
        processor = {"image_processor_type": "CLIPImageProcessor", **size}
        (root / name / "preprocessor_config.json").write_text(json.dumps(processor))


def plain_scores(folder, clips, texts):
    """Return the scores of clips by texts from the model's own forward pass, or its mean frame."""
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(texts, padding="max_length", max_length=16, return_tensors="pt")
    scores = []
    for clip in clips:
        pixels = processor([*clip], return_tensors="pt").pixel_values
        with torch.no_grad():
            if folder.name == "xclip":
                scores.append(model(pixel_values=pixels[None], **tokens).logits_per_video[0])
            else:
                result = model(pixel_values=pixels, **tokens)
                mean = result.image_embeds.mean(dim=0)
                scores.append(result.text_embeds @ (mean / mean.norm()))
    return torch.stack(scores).numpy()
