"""This package has five video readers behind one protocol, and samplers to pick their frames."""
