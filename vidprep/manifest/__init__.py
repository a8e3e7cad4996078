"""vidprep's own files at the top of a compressed corpus: the header, journals and manifest."""
