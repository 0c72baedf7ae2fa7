"""The `tshim` command."""

import importlib.metadata
import json
import textwrap

import pytest

from tshim._dropin import check, command, link


@pytest.fixture
def site(tmp_path, monkeypatch):
    (folder := tmp_path / "site").mkdir()
    monkeypatch.setattr(link, "site_packages", lambda: folder)
    return folder


def test_link_gives_a_plain_interpreter_tshim_and_unlink_leaves_nothing(site, python, capsys):
    assert command.main(["link"]) == command.main(["link"]) == command.main(["info"]) == 0
    assert "import torch  gives tshim" in capsys.readouterr().out
    (found,) = importlib.metadata.distributions(name="torch", path=[str(site)])
    assert found.version == "2.13.0+tshim"
    assert {file.locate() for file in found.files} == {path for path in site.rglob("*") if path.is_file()}
    code = "from torch.nn.modules import Linear; import torch, tshim; print(torch is tshim, Linear is tshim.nn.Linear)"
    run = python("-c", f"import sys; sys.path.append('site'); {code}")
    assert run.stdout == "True True\n", run.stderr
    code = "from functorch.dim import Dim; import functorch, torch; print(functorch.vmap is torch.vmap)"
    run = python("-c", f"import sys; sys.path.append('site'); {code}")
    assert run.stdout == "True\n", run.stderr
    assert command.main(["unlink"]) == 0 and list(site.iterdir()) == []


@pytest.mark.parametrize("name", ["torch/__init__.py", "torch/lib/left.so", "torch-2.1.0.dist-info/METADATA"])
def test_pytorch_is_never_overwritten_or_removed(site, name, capsys):
    (site / name).parent.mkdir(parents=True)
    (site / name).write_text(text := "Name: torch\nVersion: 2.1.0\n")
    before = sorted(site.rglob("*"))
    assert command.main(["link"]) == 1 and "PyTorch is installed" in capsys.readouterr().err
    assert command.main(["unlink"]) == 0 and "no link" in capsys.readouterr().out
    assert sorted(site.rglob("*")) == before and (site / name).read_text() == text


def test_check_follows_imports_and_scopes():
    source = """\
        import torch, torch.nn.functional as F, torch.nowhere.deep
        from torch import nn, absent
        from torch._subclasses import FakeTensor
        from .torch import mine
        raise SystemExit("never run")
        torch.backends.cudnn.any_switch = F.relu(nn.Linear.forward).whatever
        def uses():
            return F.nothing.at_all, torch.ops.aten.add.Tensor, torch.version.cuda.split
        def hides(F):
            return F.nothing, [nn.nothing for nn in F], torch.onnx.InputObserver, torch._cufft_clear_plan_cache
    """
    assert check.findings(textwrap.dedent(source)) == [
        (1, "torch.nowhere", "is missing"),
        (2, "torch.absent", "is missing"),
        (3, "torch._subclasses.FakeTensor", "raises when used"),
        (8, "torch.nn.functional.nothing", "is missing"),
        (10, "torch._cufft_clear_plan_cache", "raises when used"),
        (10, "torch.onnx.InputObserver", "raises when used"),
    ]


def test_check_walks_a_package_and_its_status_says_what_it_found(tmp_path, capsys):
    for name in ("fine.py", "inner/lacks.py", "env/pyvenv.cfg", "env/lacks.py", ".hidden/lacks.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"import torch\ntorch.{'absent' if 'lacks' in name else 'ones'}")
    assert command.main(["check", str(tmp_path)]) == 1
    assert capsys.readouterr().out.splitlines()[:-1] == [f"{tmp_path / 'inner/lacks.py'}:2: torch.absent is missing"]
    assert command.main(["check", str(tmp_path / "fine.py")]) == 0
    (tmp_path / "fine.py").write_text("def (")
    assert command.main(["check", str(tmp_path / "fine.py")]) == command.main(["check", str(tmp_path / "no.py")]) == 2


def test_run_passes_arguments_on_and_answers_for_torchs_metadata(python, tmp_path):
    (tmp_path / "probe.py").write_text(
        "import sys, importlib.metadata, torch.distributed.fsdp\n"
        "print(sys.argv[1:], importlib.metadata.version('torch'))"
    )
    run = python("-m", "tshim", "run", "-m", "probe", "--help")
    assert run.stdout == "['--help'] 2.13.0+tshim\n", run.stderr


def test_a_link_of_the_first_release_is_upgraded_and_only_what_link_wrote_is_removed(site):
    mark = '"""Written by `tshim link`, and removed by `tshim unlink`."""\n'
    earlier = {
        "torch/__init__.py": f"{mark}\nimport sys\n\nimport tshim\n\ndel sys.modules[__name__]\ntshim.install()\n",
        "torch/__pycache__/__init__.cpython-311.pyc": "",
        "torch/gone/__init__.py": mark,
        "torch/nn/mine.py": "# the user's",
        "torch-2.13.0+tshim.dist-info/METADATA": "Name: torch\nVersion: 2.13.0+tshim\n",
        "torch-2.13.0+tshim.dist-info/INSTALLER": "tshim\n",
    }
    for name, text in earlier.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    assert command.main(["link"]) == 0
    assert (site / "torch/nn/functional/__init__.py").exists() and not (site / "torch/gone").exists()
    assert command.main(["unlink"]) == 0
    assert sorted(site.rglob("*")) == [site / "torch", site / "torch/nn", site / "torch/nn/mine.py"]


def notebook(path, *cells, language="python"):
    listed = [{"cell_type": "markdown", "source": ["torch.in_prose"]}]
    listed += [{"cell_type": "code", "source": cell.splitlines(keepends=True), "outputs": []} for cell in cells]
    path.write_text(json.dumps({"cells": listed, "metadata": {"kernelspec": {"language": language}}, "nbformat": 4}))
    return str(path)


@pytest.mark.parametrize(
    "cell, lines",
    [
        ("x = 1\r\nF.absent(x)\r\n", [2]),
        ("%matplotlib inline\n!echo it's F.absent (\nF.absent", [3]),
        ("!pip install one \\\n    it's\npip install two\nF.absent", [4]),
        ("for n in range(2):\n    !ls {n}\n    files = !ls\n    %time y = F.absent(n)", [4]),
        ("best = %timeit -o -n 10 -r3 F.absent()\nF.relu?\n??F.relu", [1]),
        ("%%time\nawait F.absent()", [2]),
        ("%%timeit x = F.absent\nF.absent", [1, 2]),
        ("%%writefile model.py\nF.absent", [2]),
        ("%%bash\nF.absent && it's", []),
        ("text = '''\n!kept''' + str(1\n% F.absent)", [3]),
        ("  F.absent", [1]),
    ],
)
def test_check_names_the_cell_and_line_in_a_notebook(tmp_path, capsys, cell, lines):
    path = notebook(tmp_path / "a.ipynb", "import torch.nn.functional as F\n", "", cell)
    assert command.main(["check", str(tmp_path)]) == (1 if lines else 0)
    printed = capsys.readouterr().out.splitlines()[:-1]
    assert printed == [f"{path}:cell 4:{line}: torch.nn.functional.absent is missing" for line in lines]


def test_a_broken_cell_is_reported_and_hides_no_other(tmp_path, capsys):
    assert command.main(["check", notebook(tmp_path / "a.ipynb", "x = 1\ndef (", "import torch.absent")]) == 2
    printed = capsys.readouterr()
    assert "cell 2, line 2" in printed.err and "cell 3:1: torch.absent is missing" in printed.out


def test_check_passes_nothing_that_it_did_not_read(tmp_path, capsys):
    for name, text in {"a.json": '{"cells": []}', "b.md": "# Title", "c.ipynb": "[]", "d.ipynb": "{"}.items():
        (tmp_path / name).write_text(text)
        assert command.main(["check", str(tmp_path / name)]) == 2
    assert command.main(["check", notebook(tmp_path / "r.ipynb", "library(torch)", language="R")]) == 2
    (folder := tmp_path / "folder").mkdir()
    (folder / "kernel.pyx").write_text("import torch")
    assert command.main(["check", str(folder)]) == 2
    (folder / "train.py").write_text("import torch")
    (folder / "linked").symlink_to(tmp_path)
    capsys.readouterr()
    assert command.main(["check", str(folder)]) == 0
    assert f".pyx (1), the folder {folder / 'linked'}" in capsys.readouterr().err
    (tmp_path / "script").write_text("import torch.absent")
    assert command.main(["check", str(tmp_path / "script")]) == 1


def test_version(python):
    run = python("-m", "tshim", "--version")
    assert run.stdout == f"tshim {importlib.metadata.version('tshim')} (torch 2.13.0+tshim)\n", run.stderr
