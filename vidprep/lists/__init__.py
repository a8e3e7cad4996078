"""The reading and writing of lists and annotation files, and the matching of names to files."""
