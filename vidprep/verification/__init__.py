"""The check of outputs against their sources, for `vidprep verify`."""
