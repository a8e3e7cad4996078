"""Reading for training: `Clips` and `read_frames`."""
