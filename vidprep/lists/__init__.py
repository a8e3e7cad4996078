"""This package reads and writes lists and annotation files, and matches names to files."""
