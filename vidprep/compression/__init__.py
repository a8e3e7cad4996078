"""One run of `vidprep compress`, and `prune`. Start at pipeline.py."""
