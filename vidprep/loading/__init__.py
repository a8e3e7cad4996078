"""This package is the training side: `Clips` and `read_frames`."""
