"""Planning a job and running it on Dask."""
