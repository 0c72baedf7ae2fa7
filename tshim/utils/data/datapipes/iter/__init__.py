"""The standard pipes over streams."""

from tshim.utils.data.datapipes.iter.callable import CollatorIterDataPipe as Collator
from tshim.utils.data.datapipes.iter.callable import MapperIterDataPipe as Mapper
from tshim.utils.data.datapipes.iter.combinatorics import SamplerIterDataPipe as Sampler
from tshim.utils.data.datapipes.iter.combinatorics import ShufflerIterDataPipe as Shuffler
from tshim.utils.data.datapipes.iter.combining import ConcaterIterDataPipe as Concater
from tshim.utils.data.datapipes.iter.combining import DemultiplexerIterDataPipe as Demultiplexer
from tshim.utils.data.datapipes.iter.combining import ForkerIterDataPipe as Forker
from tshim.utils.data.datapipes.iter.combining import MultiplexerIterDataPipe as Multiplexer
from tshim.utils.data.datapipes.iter.combining import ZipperIterDataPipe as Zipper
from tshim.utils.data.datapipes.iter.files import FileListerIterDataPipe as FileLister
from tshim.utils.data.datapipes.iter.files import FileOpenerIterDataPipe as FileOpener
from tshim.utils.data.datapipes.iter.files import RoutedDecoderIterDataPipe as RoutedDecoder
from tshim.utils.data.datapipes.iter.files import StreamReaderIterDataPipe as StreamReader
from tshim.utils.data.datapipes.iter.grouping import BatcherIterDataPipe as Batcher
from tshim.utils.data.datapipes.iter.grouping import GrouperIterDataPipe as Grouper
from tshim.utils.data.datapipes.iter.grouping import UnBatcherIterDataPipe as UnBatcher
from tshim.utils.data.datapipes.iter.selecting import FilterIterDataPipe as Filter
from tshim.utils.data.datapipes.iter.sharding import ShardingFilterIterDataPipe as ShardingFilter
from tshim.utils.data.datapipes.iter.utils import IterableWrapperIterDataPipe as IterableWrapper

__all__ = [
    "Batcher",
    "Collator",
    "Concater",
    "Demultiplexer",
    "FileLister",
    "FileOpener",
    "Filter",
    "Forker",
    "Grouper",
    "IterableWrapper",
    "Mapper",
    "Multiplexer",
    "RoutedDecoder",
    "Sampler",
    "ShardingFilter",
    "Shuffler",
    "StreamReader",
    "UnBatcher",
    "Zipper",
]
