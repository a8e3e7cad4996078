"""This package summarises a compressed corpus, for `vidprep status` and `vidprep report`."""
