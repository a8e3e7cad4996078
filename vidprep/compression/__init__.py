"""One run of `vidprep compress`, and `prune`. Start at compress.py."""
