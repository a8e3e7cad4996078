"""Checks, from frame times and pixels, that an output is equivalent to its source.

They run in a child process. None uses compress's own timing, decoding or resizing, so that a
fault there shows.
"""
