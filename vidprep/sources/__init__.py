"""Discovery and fetching of input files in folders, archives and LMDBs."""
