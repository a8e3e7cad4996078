"""These are the names of the files that vidprep keeps at the top of a compressed corpus."""

HEADER = "vidprep.json"
SNAPSHOT = "manifest.jsonl"
PREFIX = ".vidprep-"
"""Every other one is hidden, and its name begins with this."""
