"""Is an output equivalent to its source? Judged from time and pixels, in a child process.

Nothing here uses compress's own timing, decoding or resizing, so that a fault there shows.
"""
