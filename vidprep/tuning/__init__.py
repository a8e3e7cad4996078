"""The `tune` command, which finds the encoding that a loader reads fastest."""
