"""This package checks outputs against their sources, for `vidprep verify`."""
