"""What is to be done, worked out from listings and from OUT. Nothing here knows of Dask."""
