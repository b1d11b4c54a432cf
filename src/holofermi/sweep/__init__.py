"""Many jobs on Dask."""
