"""Summaries of a compressed corpus, for `vidprep status` and `vidprep report`."""
