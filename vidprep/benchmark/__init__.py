"""This package measures what decoding costs a loader, for `vidprep bench`."""
