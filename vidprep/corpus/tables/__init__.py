"""Dataset lists and annotation files: read as people save them, and written back the same way."""
