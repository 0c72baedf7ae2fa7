"""Datasets that are chained from small steps.

- `IterDataPipe`, from `datapipes.iter.IterableWrapper` or `FileLister`: `map`, `filter`, `collate`, `batch`, `unbatch`,
  `groupby`, `shuffle`, `sharding_filter`, `concat`, `zip`, `mux`, `fork`, `demux`, `list_files`, `open_files`,
  `read_from_stream`, `routed_decode`, and the class `Sampler`.
- `MapDataPipe`, from `datapipes.map.SequenceWrapper`: `map`, `batch`, `concat`, `zip`, `shuffle`.

`functional_datapipe("name")` adds a pipe of your own as a method. A loader gives all its workers one shuffle seed for
each pass, and gives each `sharding_filter` its worker's shard, so `shuffle().sharding_filter()` yields each item once.
"""

from tshim.utils.data.datapipes import iter, map, utils

__all__ = ["iter", "map", "utils"]
