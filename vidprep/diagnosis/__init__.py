"""Trials of vidprep and of the readers on this machine, for `doctor` and `demo`."""
