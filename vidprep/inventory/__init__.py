"""This package is `scan`, which describes a corpus before any of it is encoded."""
