"""Measuring a compressed corpus, and the machine that will read it."""
