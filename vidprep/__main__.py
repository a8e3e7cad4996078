"""This module lets `python -m vidprep` run the command line."""

from vidprep.cli.main import main

main()
