"""The thread executor and the Dask executor."""
