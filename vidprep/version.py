"""This is the one place where vidprep's version stands."""

__version__ = "0.3.0.dev0"
