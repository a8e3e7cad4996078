"""This package finds the encoding that a loader reads fastest, for `vidprep tune`."""
