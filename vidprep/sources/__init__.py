"""This package finds the input files in folders, archives and LMDBs, and fetches them."""
