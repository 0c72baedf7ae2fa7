"""Loading an archive: its code, its constants, and then its module."""

import zipfile
from pickle import UnpicklingError
from typing import Any

import tshim
from tshim import _utils, storage
from tshim._core import dtypes
from tshim._core.device import CPU, META, device, resolve
from tshim._core.tensor import Tensor
from tshim.classes import ScriptObject
from tshim.jit._markers import Error
from tshim.jit._torchscript._compiler import compile_all
from tshim.jit._torchscript._runtime import Run, Runtime
from tshim.jit._torchscript._source import MAX_CODE_BYTES, Class, Code, damaged
from tshim.jit._torchscript._types import LEAVES
from tshim.jit._torchscript._values import from_number
from tshim.jit._torchscript.objects import Archive, ArchivedModule, Instance, Scripted, with_tensors
from tshim.serialization import _foreign
from tshim.serialization._files import Source
from tshim.serialization._loading import _Storages
from tshim.serialization._locations import restorer
from tshim.serialization._restricted import RestrictedUnpickler
from tshim.serialization._zip_reader import ZipReader

NEWEST_VERSION = 10
MAX_MODULES, MAX_DEPTH = 100_000, 100
# The calls and turns of loops that all the `__setstate__` methods may take together.
MAX_STEPS = 100_000
# Where tshim notes the device that the code means by the model's own, in case the model has moved since.
DEVICE_RECORD = ".data/traced_device"

_NATIVE = "__torch__.torch.classes."
_TAGS = {f"torch.jit._pickle.build_{kind}list" for kind in ("int", "double", "bool", "tensor")}
_TAGS |= {"torch.jit._pickle.restore_type_tag"}


class _Reader(ZipReader):
    def _check_kind(self, records: list[zipfile.ZipInfo]) -> None:
        if "model.json" in self._records:
            raise damaged(
                "it has the format of PyTorch 1.2 and before. Load it there, and save it with a later release"
            )
        for name in ("data.pkl", "constants.pkl"):
            if name not in self._records:
                raise damaged(f"it has no {name}")

    def files(self, folder: str, suffix: str = "") -> list[str]:
        return [name for name in self._records if name.startswith(folder) and name.endswith(suffix)]

    def code(self) -> Code:
        record = next((name for name in (".data/version", "version") if name in self._records), None)
        text = self._bytes(record).strip() if record else b""
        if not (text.isdigit() and len(text) < 10 and int(text)):
            raise damaged(f"its version is {text[:20]!r}")
        if int(text) > NEWEST_VERSION:
            raise RuntimeError(
                f"the TorchScript archive has version {int(text)} of the format, and tshim reads up to {NEWEST_VERSION}"
            )
        names = self.files("code/", ".py")
        if (size := sum(self._records[name].file_size for name in names)) > MAX_CODE_BYTES:
            raise damaged(f"it has {size:,} bytes of code, and the limit is {MAX_CODE_BYTES:,}")
        return Code({name: self._bytes(name) for name in names}, int(text))


class _Name:
    """One of the names in an archive's pickle that no checkpoint has."""

    def __init__(self, name: str) -> None:
        self.name = name


class _Unpickler(RestrictedUnpickler):
    def __init__(self, data: bytes, storages: _Storages, run: Run) -> None:
        super().__init__(data)
        self._added, self._trusted = {}, set()  # what the user allows in checkpoints, an archive's code could reach
        self._storages, self._run = storages, run
        # For each object with a state, how deep its submodules nest and how many they are.
        self._built: dict[int, tuple[Any, int, int]] = {}
        self._checked: dict[int, Any] = {}
        # The device that the first storage of more than one element was saved from.
        self.location: str | None = None

    def persistent_load(self, reference: Any) -> Any:
        loaded = self._storages(reference)
        if self.location is None and isinstance(loaded, storage.TypedStorage) and reference[4] > 1:
            self.location = reference[3]
        return loaded

    def lookup(self, name: str) -> Any:
        if name in _TAGS or name.startswith(_NATIVE):
            return _Name(name)
        if name in self._run.archive.code.classes:
            return self._run.archive.code.classes[name]
        try:
            return super().lookup(name)
        except UnpicklingError:
            raise damaged(f"its pickle names {name}, which its code does not define") from None

    def call(self, function: Any, args: Any, new: bool = False, kwargs: Any = None) -> Any:
        if type(function) is _Name and function.name in _TAGS:
            return args[0]
        if type(function) is _Name:
            packed = object.__new__(ScriptObject)
            packed.contents = function
            return packed
        if type(function) is Class and function.kind == "Enum":
            return {member.value: member for member in function.members.values()}[args]
        if type(function) is Class and function.kind in ("Module", "object"):
            return (ArchivedModule if function.kind == "Module" else Instance)(function, self._run.archive)
        if function is _utils._rebuild_sparse_tensor and type(args[0]) is int:
            layout, size, requires_grad, *parts, _ = args
            return function(from_number("Layout", layout), (*parts, size)).requires_grad_(requires_grad)
        return super().call(function, args, new, kwargs)

    def check(self, value: Any) -> Any:
        """Refuse what is no value of TorchScript's, or is an object that has no state yet and so could hold itself."""
        stack = [(value, 0)]
        while stack:
            each, depth = stack.pop()
            if type(each) in (list, tuple, dict):
                if depth > MAX_DEPTH:
                    raise damaged(f"it has a value that is nested more than {MAX_DEPTH} deep")
                if id(each) not in self._checked:
                    self._checked[id(each)] = each
                    stack += [(part, depth + 1) for part in ([*each, *each.values()] if type(each) is dict else each)]
            elif not isinstance(each, LEAVES):
                raise damaged(f"its pickle holds a {type(each).__name__}")
            elif isinstance(each, (Scripted, ScriptObject)) and id(each) not in self._built:
                raise damaged("its pickle uses an object before it gives that a state")
        return value

    def extend(self, obj: Any, kind: type, items: list[Any]) -> None:
        if id(obj) in self._checked:
            raise damaged("its pickle changes a value that an object already holds")
        super().extend(obj, kind, items)

    def build(self, obj: Any, state: Any) -> None:
        if not isinstance(obj, (Scripted, ScriptObject)) or id(obj) in self._built:
            raise damaged(f"its pickle sets the state of a {type(obj).__name__}")
        self.check(state)
        if isinstance(obj, ScriptObject):
            obj.__setstate__(((state,) if type(state) is not tuple else state, obj.contents.name))
        else:
            self._restore(obj, state)
        children = [self._built[id(child)] for child in vars(obj).get("_modules", {}).values()]
        depth, count = 1 + max((each[1] for each in children), default=0), 1 + sum(each[2] for each in children)
        if depth > MAX_DEPTH or count > MAX_MODULES:
            raise damaged(f"it has more than {MAX_MODULES:,} modules, or they nest more than {MAX_DEPTH} deep")
        self._built[id(obj)] = obj, depth, count

    def _restore(self, obj: Scripted, state: Any) -> None:
        cls, classes = obj._class, self._run.archive.code.classes
        self._spend(len(cls.fields))
        if isinstance(obj, ArchivedModule):
            parameters, buffers = set(cls.lists["__parameters__"]), set(cls.lists["__buffers__"])
            for name, declared in cls.fields.items():
                is_module = declared.name in classes and classes[declared.name].kind.startswith("Module")
                if name in parameters or name in buffers or is_module:
                    (obj._modules if is_module else obj._parameters if name in parameters else obj._buffers)[name] = (
                        None
                    )
        if "__setstate__" in cls.methods:
            self._run.enter(cls.methods["__setstate__"], [obj, state])
        elif type(state) is dict and state.keys() == cls.fields.keys():
            for name, value in state.items():
                obj._write(name, value)
        else:
            raise damaged(f"the saved attributes of a {cls.name} are not those that its code declares")
        if None in vars(obj).get("_modules", {}).values():
            raise damaged(f"a {cls.name} lacks one of its submodules")


def _is_number(value: Any) -> bool:
    is_scalar = isinstance(value, Tensor) and value.ndim == 0 and value.untyped_storage().nbytes() == 8
    return is_scalar and value.dtype in (dtypes.int64, dtypes.float64) and not value.is_meta


def _load(reader: _Reader, place: device | None) -> ArchivedModule:
    code = reader.code()
    compile_all(code)
    archive = Archive(code, Runtime())
    run = Run(archive, (archive.constants, archive.numbers, CPU, CPU), MAX_STEPS)

    def unpickle(name: str, place: device | None) -> tuple[Any, str | None]:
        reader.folder = name
        unpickler = _Unpickler(reader._bytes(f"{name}.pkl"), _Storages(reader, restorer(place), place == META), run)
        return unpickler.check(unpickler.run()), unpickler.location

    constants, constants_location = unpickle("constants", place and CPU)
    if type(constants) is not tuple:
        raise damaged("its constants are no tuple")
    # Those of no dimensions are a trace's numbers, which mix with any device from the CPU.
    archive.constants += (
        with_tensors(constants, lambda each: each.to(place) if each.ndim else each) if place else constants
    )
    archive.numbers |= {n: each.item() for n, each in enumerate(constants) if _is_number(each)}
    module, location = unpickle("data", place)
    if not isinstance(module, ArchivedModule):
        raise damaged(f"it holds a {type(module).__name__}, and no module")
    archive.saved_on = device(location or constants_location or "cpu")
    archive.device = place or resolve(archive.saved_on)
    if reader.files(DEVICE_RECORD):
        archive.saved_on = device(reader._bytes(DEVICE_RECORD).decode())
    return module


def is_torchscript(source: Source) -> bool:
    """Whether the file is such an archive, or the remains of one, rather than one of tshim's or a checkpoint."""
    head = source.read_at(source.start, min(source.size, 64))
    try:
        if head[4:8] == b"PTMF":
            raise damaged("it has the flatbuffer format of PyTorch Mobile")
        if not _foreign.is_zip(source):
            raise RuntimeError("the file is a checkpoint, not a saved model: read it with torch.load")
        names = [name.partition("/")[2] for name in zipfile.ZipFile(source.file).namelist()]
    except (UnpicklingError, EOFError) as error:
        cause = str(error).removeprefix("the file is not a checkpoint: ")
        raise RuntimeError(f"the file is damaged, or is no saved model: {cause}") from None
    except (zipfile.BadZipFile, ValueError, OSError, NotImplementedError, OverflowError):
        return not head[30:].startswith(b"manifest.json")
    finally:
        source.seek(source.start)
    is_own = head[30:].startswith(b"manifest.json")
    return not is_own and any(name in ("constants.pkl", "model.json") or name.startswith("code/") for name in names)


def load(source: Source, place: device | None, extra_files: dict[str, Any] | None) -> ArchivedModule:
    try:
        reader = _Reader(source, trusted=False)
        with tshim.no_grad():
            module = _load(reader, place)
        present = reader.files("extra/")
        found = {n: reader._bytes(f"extra/{n}") if f"extra/{n}" in present else b"" for n in extra_files or ()}
    except (UnpicklingError, Error, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise damaged(f"{type(error).__name__}: {error}") from error
    if extra_files is not None:
        extra_files.update(found)
    return module
