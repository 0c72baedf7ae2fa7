"""Saving a loaded archive again, in PyTorch's format: the same code, with the objects as they are now."""

import contextlib
import os
import pickle
import struct
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tshim import _utils, storage
from tshim._core import qschemes
from tshim._core.device import device
from tshim._core.tensor import Tensor
from tshim._tensor.storages import bytes_of
from tshim.classes import ScriptObject
from tshim.jit._torchscript._reading import DEVICE_RECORD
from tshim.jit._torchscript._source import ANY, Member, Type
from tshim.jit._torchscript._types import has_type
from tshim.jit._torchscript._values import NUMBERS
from tshim.jit._torchscript.objects import Archive, ArchivedModule, Scripted
from tshim.serialization._files import replacing
from tshim.serialization._zip_writer import ZipWriter

# The last argument of each function that rebuilds a tensor.
_NO_HOOKS = object()
_TYPE_NAMES = {bool: "bool", int: "int", float: "float", str: "str"}


class _Pickler:
    """PyTorch's C++ reads only some of pickle's instructions, and wants each list and dict tagged with its type."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self.data = archive, bytearray(pickle.PROTO + b"\x02")
        self.storages: dict[int, tuple[int, Any]] = {}
        self._memo: dict[int, tuple[int, Any]] = {}

    def name(self, path: str) -> None:
        self.data += pickle.GLOBAL + "{}\n{}\n".format(*path.rsplit(".", 1)).encode()

    def call(self, path: str, *args: Any) -> None:
        self.name(path)
        self.save(args)
        self.data += pickle.REDUCE

    def save(self, value: Any, declared: Type = ANY) -> None:
        if id(value) in self._memo:
            self.data += pickle.LONG_BINGET + struct.pack("<I", self._memo[id(value)][0])
            return
        while declared.name in ("Optional", "Union"):
            declared = next((part for part in declared.parts if has_type(value, part, self.archive.code)), ANY)
        self._save(value, declared)
        if isinstance(value, (Tensor, list, dict, Scripted)):
            self.data += pickle.LONG_BINPUT + struct.pack("<I", len(self._memo))
            self._memo[id(value)] = len(self._memo), value

    def _save(self, value: Any, declared: Type) -> None:
        match value:
            case _ if value is _NO_HOOKS:
                self.call("collections.OrderedDict")
            case None | bool():
                self.data += pickle.NONE if value is None else pickle.NEWTRUE if value else pickle.NEWFALSE
            case int():
                self.data += pickle.LONG1 + struct.pack("<Bq", 8, value)
            case float():
                self.data += pickle.BINFLOAT + struct.pack(">d", value)
            case str():
                self.data += pickle.BINUNICODE + struct.pack("<I", len(value.encode())) + value.encode()
            case complex():
                self.call("builtins.complex", value.real, value.imag)
            case device():
                self.call("torch.device", str(value))
            case qschemes.qscheme():
                self.name(str(value))
            case tuple():
                cls = self.archive.code.classes.get(declared.name)
                parts = tuple(cls.fields.values()) if cls else declared.parts
                self.data += pickle.MARK
                for item, part in zip(value, parts if len(parts) == len(value) else [ANY] * len(value), strict=True):
                    self.save(item, part)
                self.data += pickle.TUPLE
            case list() | dict():
                self._container(value, declared)
            case Tensor():
                self._tensor(value)
            case Member():
                self.name(value.owner.name)
                self.save(value.value)
                self.data += pickle.REDUCE
            case Scripted() | ScriptObject():
                self._object(value)
            case _:
                raise RuntimeError(f"a {type(value).__name__} cannot be saved in a TorchScript archive")

    def _container(self, value: list[Any] | dict[Any, Any], declared: Type) -> None:
        is_list = isinstance(value, list)
        if declared.name != ("List" if is_list else "Dict"):
            columns = [value] if isinstance(value, list) else [list(value), list(value.values())]
            declared = Type("List" if is_list else "Dict", tuple(map(_common_type, columns)))
        self.name("torch.jit._pickle.restore_type_tag")
        self.data += (pickle.EMPTY_LIST if is_list else pickle.EMPTY_DICT) + pickle.MARK
        for row in zip(value) if isinstance(value, list) else value.items():
            for item, part in zip(row, declared.parts, strict=True):
                self.save(item, part)
        self.data += pickle.APPENDS if is_list else pickle.SETITEMS
        self.save(str(declared))
        self.data += pickle.TUPLE2 + pickle.REDUCE

    def _tensor(self, tensor: Tensor) -> None:
        if tensor.is_meta or tensor.is_nested or NUMBERS[tensor.layout] > 2:
            raise NotImplementedError(f"a {tensor.layout} tensor on {tensor.device} cannot be saved as TorchScript")
        if layout := NUMBERS[tensor.layout]:
            x = tensor.detach()
            parts = (x._indices(), x._values()) if x.is_sparse else (x.crow_indices(), x.col_indices(), x.values())
            fields = layout, tuple(x.shape), tensor.requires_grad, *parts, _NO_HOOKS
            self.call("torch._utils._rebuild_sparse_tensor", *fields)
            return
        data = tensor.detach().resolve_conj().resolve_neg()
        builder, (held, offset, size, stride, *rest) = data.__reduce_ex__(2)[:2]
        if builder not in (_utils._rebuild_tensor_v2, _utils._rebuild_qtensor):
            raise NotImplementedError(f"a tensor of {tensor.dtype} cannot be saved as TorchScript")
        number, _ = self.storages.setdefault(held._cdata, (len(self.storages), held))
        self.name(f"torch._utils.{builder.__name__}")
        self.data += pickle.MARK * 2
        self.save("storage")
        self.name(f"torch.{storage.BY_DTYPE[held.dtype].__name__}")
        for field in (str(number), str(tensor.device), held.size()):
            self.save(field)
        self.data += pickle.TUPLE + pickle.BINPERSID
        for field in (offset, tuple(size), tuple(stride), *rest[: tensor.is_quantized], tensor.requires_grad):
            self.save(field)
        self.save(_NO_HOOKS)
        self.data += pickle.TUPLE + pickle.REDUCE

    def _object(self, value: Scripted | ScriptObject) -> None:
        if isinstance(value, Scripted) and value._archive.code is not self.archive.code:
            raise NotImplementedError("saving a model that has parts from two TorchScript archives is not implemented")
        state, name = value.__getstate__() if isinstance(value, ScriptObject) else (None, value._class.name)
        self.name(name)
        self.data += pickle.EMPTY_TUPLE + pickle.NEWOBJ
        if isinstance(value, ScriptObject):
            self.save(state)
        elif getter := value._class.methods.get("__getstate__"):
            self.save(value._invoke("__getstate__"), getter.returns)
        else:
            self.data += pickle.EMPTY_DICT + pickle.MARK
            for field, declared in value._class.fields.items():
                self.save(field)
                self.save(value._read(field), declared)
            self.data += pickle.SETITEMS
        self.data += pickle.BUILD


def _common_type(items: list[Any]) -> Type:
    names = {"Tensor" if isinstance(item, Tensor) else _TYPE_NAMES.get(type(item), "Any") for item in items}
    return Type(names.pop()) if len(names) == 1 else ANY


def save(module: ArchivedModule, f: Any, extra_files: Mapping[str, str | bytes] | None) -> None:
    archive = module._archive
    records: dict[str, Any] = {f"extra/{name}": data for name, data in (extra_files or {}).items()}
    for folder, value in (("data", module), ("constants", tuple(archive.constants))):
        pickler = _Pickler(archive)
        pickler.save(value)
        records |= {f"{folder}/{n}": bytes_of(held._storage.host()).data for n, held in pickler.storages.values()}
        records[f"{folder}.pkl"] = bytes(pickler.data) + pickle.STOP
    records |= archive.code.files
    records |= {
        "version": f"{archive.code.version}\n",
        "byteorder": sys.byteorder,
        DEVICE_RECORD: str(archive.saved_on),
    }
    target: Any = replacing(os.fsdecode(f)) if isinstance(f, (str, os.PathLike)) else contextlib.nullcontext(f)
    with target as file, ThreadPoolExecutor(1) as pool:
        writer = ZipWriter(file, "archive", pool)
        for name, data in records.items():
            writer.add(name, data.encode() if isinstance(data, str) else data)
        writer.finish()
