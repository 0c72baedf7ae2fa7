"""Running a module on several devices."""

from tshim._compat.placeholders import declare
from tshim._core.packages import on_first_use
from tshim.nn.parallel.data_parallel import DataParallel as DataParallel
from tshim.nn.parallel.data_parallel import data_parallel as data_parallel
from tshim.nn.parallel.scatter_gather import gather as gather
from tshim.nn.parallel.scatter_gather import scatter as scatter

declare(__name__, "", {"": "parallel_apply replicate"})


__getattr__ = on_first_use(__name__, distributed="DistributedDataParallel")
