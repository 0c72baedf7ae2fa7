"""Datasets, samplers, the DataLoader and DataPipes.

A `TensorDataset`, also inside `Subset`s, is read with one gather for each tensor and batch. It is read sample by sample
when that could change the result: with an overridden `__getitem__`, another `collate_fn`, or tensors that are not
contiguous or that require grad.

Batches over 64 KiB come back through shared memory. It has no name in `/dev/shm`, so it is freed with its last user,
even after `kill -9`. A batch that is kept holds no file descriptor.

A dataset that cannot be pickled runs on threads, each with its own `get_worker_info()` and a shallow copy of the
dataset. An open binary file, a generator, a `threading.Event` or a tensor on an accelerator causes that.
"""

from tshim.utils.data import dataloader_experimental, datapipes, graph, graph_settings
from tshim.utils.data.dataloader import DataLoader, _DatasetKind, default_collate, default_convert, get_worker_info
from tshim.utils.data.dataloader_experimental import DataLoader2
from tshim.utils.data.datapipes._decorator import (
    argument_validation,
    functional_datapipe,
    guaranteed_datapipes_determinism,
    non_deterministic,
    runtime_validation,
    runtime_validation_disabled,
)
from tshim.utils.data.datapipes.datapipe import DataChunk, DFIterDataPipe, IterDataPipe, MapDataPipe
from tshim.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from tshim.utils.data.distributed import DistributedSampler
from tshim.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DFIterDataPipe",
    "DataChunk",
    "DataLoader",
    "DataLoader2",
    "Dataset",
    "DistributedSampler",
    "IterDataPipe",
    "IterableDataset",
    "MapDataPipe",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "_DatasetKind",
    "argument_validation",
    "dataloader_experimental",
    "datapipes",
    "default_collate",
    "default_convert",
    "functional_datapipe",
    "get_worker_info",
    "graph",
    "graph_settings",
    "guaranteed_datapipes_determinism",
    "non_deterministic",
    "random_split",
    "runtime_validation",
    "runtime_validation_disabled",
]
