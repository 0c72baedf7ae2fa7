"""`finfo` and `iinfo`: the ranges of the numeric dtypes."""

import ml_dtypes
import numpy as np

from tshim._core import dtypes


class _Limits:
    _shown: tuple[str, ...]

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in self._shown)
        fields = (f"{name}={value}" if isinstance(value, str) else f"{name}={value:g}" for name, value in values)
        return f"{type(self).__name__}({', '.join(fields)})"


class finfo(_Limits):
    """The range and precision of a floating-point dtype."""

    _shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny", "dtype")

    def __init__(self, type: dtypes.dtype | type | None = None) -> None:
        given = dtypes.get_default_dtype() if type is None else dtypes.FROM_PYTHON.get(type, type)  # type: ignore[arg-type]
        if not isinstance(given, dtypes.dtype) or given.kind < dtypes.FLOATING:
            raise TypeError(f"torch.finfo() requires a floating point input type; use torch.iinfo for {given}")
        real = given.to_real()
        info = ml_dtypes.finfo(real.numpy)
        self.bits, self.dtype = 8 * given.itemsize, real.name
        self.min, self.max, self.eps = float(info.min), float(info.max), float(info.eps)
        self.tiny = self.smallest_normal = float(info.tiny)
        self.resolution = 10.0 ** -int(info.precision)


class iinfo(_Limits):
    """The range of an integer dtype."""

    _shown = ("min", "max", "dtype")

    def __init__(self, type: dtypes.dtype | type) -> None:
        given = dtypes.FROM_PYTHON.get(type, type)  # type: ignore[arg-type]
        if not isinstance(given, dtypes.dtype) or given.kind != dtypes.INTEGER:
            raise TypeError(f"torch.iinfo() requires an integer input type; use torch.finfo for {given}")
        info = np.iinfo(given.numpy)
        self.bits, self.dtype, self.min, self.max = info.bits, given.name, int(info.min), int(info.max)
