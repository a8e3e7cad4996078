"""This package judges from times and pixels whether an output is equivalent to its source.

It runs in a child process. Nothing here uses compress's own timing, decoding or resizing, so that a
fault there shows.
"""
