"""The standard pipes over samples by key."""

from tshim.utils.data.datapipes.map._pipes import BatcherMapDataPipe as Batcher
from tshim.utils.data.datapipes.map._pipes import ConcaterMapDataPipe as Concater
from tshim.utils.data.datapipes.map._pipes import MapperMapDataPipe as Mapper
from tshim.utils.data.datapipes.map._pipes import SequenceWrapperMapDataPipe as SequenceWrapper
from tshim.utils.data.datapipes.map._pipes import ShufflerIterDataPipe as Shuffler
from tshim.utils.data.datapipes.map._pipes import ZipperMapDataPipe as Zipper

__all__ = ["Batcher", "Concater", "Mapper", "SequenceWrapper", "Shuffler", "Zipper"]
