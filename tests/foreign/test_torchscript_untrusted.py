"""What a damaged or hostile TorchScript archive can and cannot do."""

import io
import sys
import warnings
import zipfile

import pytest

import tshim
from tests import mutations
from tests.foreign.scripted_uses import FIXTURES

SMALL = (FIXTURES / "small.pt").read_bytes()
EMPTY_MODULE = b"\x80\x02c__torch__\nM\n)\x81}b."


def archive(code, **members):
    members = {"data.pkl": EMPTY_MODULE, "constants.pkl": b"\x80\x02).", "version": "10"} | {
        name.replace("_", "."): data for name, data in members.items()
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for name, data in {**members, "code/__torch__.py": code}.items():
            if data is not None:
                target.writestr(f"m/{name}", data)
    file.seek(0)
    return file


def module(*lines, method="forward"):
    body = "".join(f"    {line}\n" for line in lines)
    return f"class M(Module):\n  def {method}(self: __torch__.M, x: Any) -> Any:\n{body}"


def run(*lines, x=None, **members):
    return tshim.jit.load(archive(module(*lines), **members))(x)


def test_a_thousand_mutations_load_or_raise_cleanly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python's parser warns of odd escapes
        outcomes = mutations.survey(
            lambda rng: tshim.jit.load(io.BytesIO(mutations.mutated_zip(SMALL, rng))).state_dict(), RuntimeError
        )
    assert outcomes["loaded"] > 50 and outcomes["raised"] > 500


ESCAPES = [
    "import this",
    "from this import s",
    '__import__("this")',
    'exec("import this")',
    'eval("1")',
    'open(PATH, "w")',
    "torch.save(x, PATH)",
    "ops.aten.save(x, PATH)",
    "torch.from_file(PATH, True, 4)",
    "ops.image.write_file(PATH, torch.ones([1], dtype=0))",
    "ops.image.read_file(PATH)",
    "ops.aten.from_file(PATH, True, 4)",
    "torch.load(PATH)",
    "torch.hub.load(PATH)",
    "ops.load_library(PATH)",
    "ops._extensions.load_library(PATH)",
    "ops.aten.__class__()",
    "ops.quantized.__class__()",
    "x.numpy().tofile(PATH)",
    "x.__class__",
    "x.shape",
    "self.__class__",
    "self.__dict__",
    "self._archive",
    "self.forward.__globals__",
    "self.save(PATH)",
    'getattr(self, "_parameters")',
    'getattr(x, "__class__")',
    'getattr(x, torch.add("__cla", "ss__"))',
    'setattr(self, "_forward_hooks", {})',
    "self.__class__ = x",
    '"{0.__class__}".format(x)',
    "().__class__.__base__.__subclasses__()",
    "__torch__.M.forward.__globals__",
    "ops.prim.device(x).__class__",
    "(lambda: 1)()",
    "[y for y in (1,)]",
    'f"{x.__class__}"',
    "torch.wait(x)",
    'torch.get(self, "_archive")',
]


@pytest.mark.parametrize("line", ESCAPES)
def test_code_cannot_import_open_a_file_or_reach_a_python_attribute(line, tmp_path):
    with pytest.raises(RuntimeError):
        run(line.replace("PATH", f'"{(tmp_path / "made").as_posix()}"'), "return None", x=tshim.ones(1))
    assert not list(tmp_path.iterdir()) and "this" not in sys.modules


def test_formats_follow_no_attributes():
    assert run('return torch.format("{0.__class__} {}", x)', x=1) == "{0.__class__} 1"


def test_declared_attributes_cannot_hide_those_of_python():
    code = module("self._forward_hooks = 1", "self.__class__ = 2", "return (self._forward_hooks, self.__class__)")
    code += "  _forward_hooks : int\n  __class__ : int\n"
    state = b"}(X\x0e\0\0\0_forward_hooksK\0X\x09\0\0\0__class__K\0u"
    model = tshim.jit.load(archive(code, data_pkl=EMPTY_MODULE.replace(b"}", state)))
    assert model(None) == (1, 2) and model._forward_hooks == {} and isinstance(model.__class__, type)


def test_python_objects_cannot_be_passed_in():
    with pytest.raises(RuntimeError, match="Expected a value of type 'Any'"):
        run("return x", x=[sys])


REFUSED = {
    "Unknown builtin op: aten::made_up": archive(module("return torch.made_up(x)")),
    "Unknown builtin op: mine::nms": archive(module("return ops.mine.nms(x)")),
    "version 11 .* up to 10": archive(module("pass"), version="11"),
    "its version is": archive(module("pass"), version=None),
    "cannot be parsed": archive("class M(:"),
    "nested": archive(module("return " + "[" * 180 + "]" * 180)),
    "limit is 16,777,216": archive("#" * (2**24 + 1)),
    "more steps": archive(module("while True:", "  pass", method="__setstate__")),
    "would have": archive(module("return torch.mul([0], 1000000000000)", method="__setstate__")),
    "recursion": archive(module("return self.__setstate__(x)", method="__setstate__")),
    "names os.getcwd": archive(module("pass"), data_pkl=b"\x80\x02cos\ngetcwd\n)R."),
    "before it gives that a state": archive(module("pass"), data_pkl=b"\x80\x02c__torch__\nM\n)\x81q\0h\0b."),
    "nested more than 100": archive(module("pass"), constants_pkl=b"\x80\x02)" + b"\x85" * 5000 + b"."),
    "PyTorch 1.2": archive("", model_json="{}"),
    "cut off": io.BytesIO(SMALL[:-30]),
    "flatbuffer": io.BytesIO(b"\x20\0\0\0PTMF" + bytes(64)),
    "Git LFS": io.BytesIO(b"version https://git-lfs.github.com/spec/v1\n"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(RuntimeError, match=cause):
        tshim.jit.load(REFUSED[cause])


def test_an_operator_that_the_program_defines_can_be_called():
    library = tshim.library.Library("archived", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")
    assert run("return ops.archived.twice(x)", x=tshim.ones(1)).tolist() == [2]


def test_forms_that_only_old_archives_have():
    assert run("return torch.linspace(0, 1)", version="7").shape == (100,)
    assert run("return torch.slice([1, 2, 3], 1, 9223372036854775807, 1)", version="2") == [2, 3]
    convolution = "torch._convolution(x, x, None, [1], [0], [1], False, [0], 1, False, False, True)"
    assert run(f"return {convolution}", x=tshim.ones(1, 1, 3).half(), version="1").tolist() == [[[3]]]


def test_printing_happens_on_each_compiled_call(capsys):
    compiled = tshim.compile(tshim.jit.load(archive(module('print("at", 2.)', "return x"))))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compiled(tshim.ones(1)), compiled(tshim.ones(1))
    assert capsys.readouterr().out == "at 2.\n" * 2


def test_a_device_that_a_trace_names_follows_the_model_and_a_scripted_one_stays():
    traced = 'torch.ones([1], dtype=6, layout=0, device=torch.device("cuda:0"), pin_memory=False)'
    scripted = 'torch.ones([1], dtype=None, layout=None, device=torch.device("cpu"))'
    model = tshim.jit.load(archive(module(f"return ({traced}, {scripted})")))
    assert [each.device.type for each in (*model(None), *model.to("meta")(None))] == ["cpu", "cpu", "meta", "cpu"]


def test_the_operators_of_detectors():
    boxes = tshim.tensor([[0.0, 0, 2, 2], [0, 0, 2, 3], [0, 2, 2, 3]]), tshim.tensor([0.5, 0.9, 0.1])
    assert run("return ops.torchvision.nms(x[0], x[1], 0.5)", x=boxes).tolist() == [1, 2]
    # On a plane, the mean of a bin is the value at its centre.
    regions = tshim.arange(16.0).view(1, 1, 4, 4), tshim.tensor([[0.0, 0, 1, 2, 3]])
    pooled = run("return ops.torchvision.roi_align(x[0], x[1], 1., 1, 2, -1, False)", x=regions)
    assert pooled.flatten().tolist() == [8.5, 9.5]
    with pytest.raises(NotImplementedError, match="torchvision::made_up"):
        run("return ops.torchvision.made_up(x)")
