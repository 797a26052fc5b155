"""The Dask graphs, one module for each kind of method. This is the only place that tells the kinds apart."""

from bgs.engine.graphs import batch, online, tiles, window
from bgs.engine.graphs.unit import Graph

GRAPHS: dict[str, Graph] = {
    "window": window.GRAPH,
    "online": online.GRAPH,
    "batch": batch.GRAPH,
    "tiles": tiles.GRAPH,
}
