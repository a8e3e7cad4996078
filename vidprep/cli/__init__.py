"""The command line. Each command imports the library only when it runs, so --help is quick."""
