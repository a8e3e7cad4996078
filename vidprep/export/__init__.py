"""What a dataset needs beside its videos: lists and annotations, and packs."""
