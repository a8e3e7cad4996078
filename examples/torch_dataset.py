"""A torch Dataset over a compressed corpus. Run: python torch_dataset.py OUT"""

import sys

import numpy as np
import torch

import vidprep


class Clips(torch.utils.data.Dataset):
    """Evenly spread frames of each video, as uint8 [frames, 3, size, size], with its name."""

    def __init__(self, out, frames=8, size=224):
        manifest = vidprep.Manifest(out)
        done = [record for record in manifest if record.status == "ok"]
        self.videos = [(manifest.path(r), r.after.frames, r.source) for r in done]
        self.frames, self.size = frames, size

    def __len__(self):
        return len(self.videos)

    def __getitem__(self, index):
        path, count, name = self.videos[index]
        indices = [(2 * n + 1) * count // (2 * self.frames) for n in range(self.frames)]
        frames = vidprep.read_frames(path, indices)
        # The centre square; a smaller video is padded, so that every clip has the same shape.
        top, left = (max(0, side - self.size) // 2 for side in frames.shape[1:3])
        square = frames[:, top : top + self.size, left : left + self.size].transpose(0, 3, 1, 2)
        clip = np.zeros((self.frames, 3, self.size, self.size), np.uint8)
        clip[..., : square.shape[2], : square.shape[3]] = square
        return torch.from_numpy(clip), name


if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(Clips(sys.argv[1]), batch_size=4, num_workers=2)
    for clips, names in loader:
        print(tuple(clips.shape), names)
