"""The review page: in the Dask dashboard (`watcher`, `plugin`), on its own (`report`), or as a `summary`.

Every job loads `watcher`, `plugin`, `jobs` and `handlers`, so these import the rest on the first request.
"""
