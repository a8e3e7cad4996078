"""This package carries out one run of `vidprep compress`. Start at pipeline.py."""
