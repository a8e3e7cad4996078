"""This package tries vidprep and the readers on this machine, for `doctor` and `demo`."""
