"""The measurement of what decoding costs a loader, for `vidprep bench`."""
