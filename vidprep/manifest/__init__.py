"""This package reads and writes vidprep's own files at the top of a compressed corpus."""
