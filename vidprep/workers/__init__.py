"""Execution of tasks in child processes, on this machine or on a Dask cluster."""
