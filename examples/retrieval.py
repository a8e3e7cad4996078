"""Fine-tune an image-text model for video retrieval, as CLIP4Clip's meanP does, and report recall.

Run: python retrieval.py CORPUS train.csv test.csv [MODEL [EPOCHS [LEARNING_RATE]]]

Each CSV has the columns video and caption. test.csv has one caption for each video. It needs
the extra embed.
"""

import sys

import torch
from torch.nn.functional import cross_entropy, normalize
from torch.utils.data import DataLoader
from transformers import AutoModel, AutoTokenizer

import vidprep

corpus, train_list, test_list, *rest = sys.argv[1:]
name, epochs, rate = (*rest, *["google/siglip-base-patch16-224", 1, 1e-6][len(rest) :])
device = "cuda" if torch.cuda.is_available() else "cpu"
model, tokenizer = AutoModel.from_pretrained(name).to(device), AutoTokenizer.from_pretrained(name)
size, words = (
    model.config.vision_config.image_size,
    model.config.text_config.max_position_embeddings,
)


def batches(file: str, *, shuffle: bool) -> DataLoader:
    clips = vidprep.Clips(corpus, list=file, sampler="fps:1", max_frames=12, size=size)
    return DataLoader(clips, batch_size=16, shuffle=shuffle, num_workers=2)


def embed(batch: dict) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a vector for each caption, and for each video the mean of its real frames' vectors."""
    mask = batch["mask"].to(device)
    pixels = batch["frames"].to(device)[mask].permute(0, 3, 1, 2) / 127.5 - 1  # As SigLIP takes.
    text = tokenizer(batch["caption"], padding="max_length", max_length=words, truncation=True)
    found = model(input_ids=torch.tensor(text["input_ids"], device=device), pixel_values=pixels)
    videos = [each.mean(0) for each in found.image_embeds.split(mask.sum(1).tolist())]
    return found.text_embeds, normalize(torch.stack(videos), dim=1)


@torch.no_grad()
def report(when: str) -> None:
    model.eval()
    parts = [embed(batch) for batch in batches(test_list, shuffle=False)]
    texts, videos = map(torch.cat, zip(*parts, strict=True))
    scores = texts @ videos.T
    ranks = (scores >= scores.diagonal()[:, None]).sum(1)
    recalls = " ".join(f"R@{k} {(ranks <= k).float().mean():.2f}" for k in (1, 5, 10))
    print(f"{when}: {recalls} among {len(videos)} videos")


torch.manual_seed(0)
report("before")
optimizer, train = (
    torch.optim.AdamW(model.parameters(), float(rate)),
    batches(train_list, shuffle=True),
)
model.train()
for _ in range(int(epochs)):
    for batch in train:
        texts, videos = embed(batch)
        scores, right = 20 * texts @ videos.T, torch.arange(len(texts), device=device)
        optimizer.zero_grad()
        (cross_entropy(scores, right) + cross_entropy(scores.T, right)).backward()
        optimizer.step()
report("after")
