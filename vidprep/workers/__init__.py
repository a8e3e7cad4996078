"""This package runs work in child processes, on this machine or on a Dask cluster."""
