"""A DataLoader over a compressed corpus. Run: python torch_dataset.py OUT"""

import sys

import torch

import vidprep

if __name__ == "__main__":
    clips = vidprep.Clips(sys.argv[1], sampler="random:8", size=224, crop="random-resized")
    loader = torch.utils.data.DataLoader(clips, batch_size=4, shuffle=True, num_workers=2)
    for epoch in range(2):
        clips.set_epoch(epoch)
        for batch in loader:
            pixels = batch["frames"].permute(0, 1, 4, 2, 3) / 255  # [batch, frames, 3, 224, 224]
            print(tuple(pixels.shape), batch["source"])
