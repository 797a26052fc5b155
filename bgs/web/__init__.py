"""The review page: in the Dask dashboard (`watcher`, `plugin`), on its own (`report`), or as a `summary`.

Every job loads `watcher`, `link`, `plugin`, `jobs` and `handlers`, which import the rest on first use.
"""
