"""The `scan` command, which describes a corpus before any of it is encoded."""
