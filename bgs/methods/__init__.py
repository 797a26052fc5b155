"""Background models: parameters plus functions over arrays, with no files and no Dask."""
