"""This is the one place where vidprep's version stands."""

__version__ = "0.2.0.dev0"
