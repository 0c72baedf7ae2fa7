"""Dtypes that libraries list in their tables, and that no tensor here can have."""

from tshim._core.dtypes import FLOATING, INTEGER, dtype


class _Absent(dtype):
    """Stays out of the tables of real dtypes. Making a tensor of it raises, as for complex32."""

    def __init__(self, name: str, label: str, kind: int, itemsize: int = 1) -> None:
        self.name, self.label, self.kind, self.itemsize, self._numpy = name, label, kind, itemsize, None
        self.is_floating_point, self.is_complex, self.is_signed = kind == FLOATING, False, "uint" not in name


float4_e2m1fn_x2 = _Absent("float4_e2m1fn_x2", "Float4_e2m1fn_x2", FLOATING)
qint8 = _Absent("qint8", "QInt8", INTEGER)
qint32 = _Absent("qint32", "QInt32", INTEGER, 4)
quint8 = _Absent("quint8", "QUInt8", INTEGER)
quint4x2 = _Absent("quint4x2", "QUInt4x2", INTEGER)
quint2x4 = _Absent("quint2x4", "QUInt2x4", INTEGER)
