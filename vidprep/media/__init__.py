"""One video: probe it, plan it, run an engine, write and check the output."""
