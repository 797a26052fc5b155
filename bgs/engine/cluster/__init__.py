"""Getting a Dask cluster: connecting to one, or starting the embedded one."""
