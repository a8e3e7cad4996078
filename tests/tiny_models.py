"""Tiny video models with seeded random weights. Call this in a child process."""

import json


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
