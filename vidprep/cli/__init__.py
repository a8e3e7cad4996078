"""This package is the command line. Commands import the library late, so --help is quick."""
