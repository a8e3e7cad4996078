"""This package handles one video: it probes, plans, decodes, filters, encodes and checks."""
