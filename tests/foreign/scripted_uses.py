"""What is done with each TorchScript fixture, by PyTorch when it records the results and by tshim in the tests."""

from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
USES = {}


def use(*names):
    def add(function):
        USES.update({f"{function.__name__}-{name}": (name, function) for name in names})
        return function

    return add


def plain(torch, value):
    if isinstance(value, dict):
        return {key: plain(torch, each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(plain(torch, each) for each in value)
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def ramp(torch, *shape):
    return (torch.arange(torch.Size(shape).numel()) % 7 - 2.5).reshape(shape) / 2


def failure(torch, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except torch.jit.Error as error:
        return "jit.Error", str(error).strip().splitlines()[-1].rpartition(".")[2]
    except RuntimeError:
        return "RuntimeError"


@use("language")
def members(torch, m):
    x = ramp(torch, 2, 2)
    calls = m(x), m.forward(x), m.linear(x), m.linear.forward(x), m.restored(x=x)
    attributes = m.colour.name, m.counter.n, m.table["a"][1], m.dtype, m.root, m.LIMIT, m.restored.loads, m.training
    return calls, attributes, dict(m.state_dict()), repr(m), m.original_name, type(m.linear.weight).__name__


@use("language")
def state(torch, m):
    x = ramp(torch, 2, 2)
    results = [m.note(x, n) for n in (1, 1, 2, 3)], m(x), list(m.seen), m.calls.clone()
    m.scale, m.seen = 2, [4]
    return results, m(x), m.scale, m.note(x, 5), failure(torch, setattr, m, "scale", "big")


@use("language")
def objects(torch, m):
    first = m.objects(ramp(torch, 2, 2), 1)
    return first, first[0].count, m.objects(ramp(torch, 2, 2), index=0), torch.is_grad_enabled()


@use("language")
def arguments(torch, m):
    pair = torch.ones(1), 2
    texts = m.kinds(None), m.kinds(None, weight=2), m.kinds(4), m.kinds([1.5, 2.0], pair)
    wrong = ("a",), ([1.0],), ({},), (), (1, None, 1.0, 1)
    return texts, [failure(torch, m.kinds, *args) for args in wrong], failure(torch, m.forward, torch.ones(3))


@use("language")
def builtins(torch, m):
    items, table = [3, 1, 2], {"z": 0}
    numbers = m.numbers(-7, -2.5), m.numbers(9, 3.5), [m.loops(n) for n in (0, 8, 11)]
    return numbers, m.text("ab a  ba"), m.containers(items, table), items, table, failure(torch, m.containers, [], {})


@use("language")
def tensors(torch, m):
    return m.tensors(torch.tensor([[1.0, 2.0], [4.5, 3.0]]))


@use("traced", "frozen", "static")
def images(torch, m):
    return m(ramp(torch, 3, 1, 4, 6)), list(m.state_dict())


@use("recurrent", "dynamic")
def sequences(torch, m):
    return m(ramp(torch, 3, 1, 2))


@use("traced", "recurrent")
def training(torch, m):
    x = ramp(torch, 3, 1, 4, 6) if m.original_name == "Traced" else ramp(torch, 3, 1, 2)
    optimizer = torch.optim.SGD(m.parameters(), lr=0.1)
    m(x).square().mean().backward()
    optimizer.step()
    return m(x), len(list(m.parameters()))


@use("padded")
def fast_path(torch, m):
    with torch.no_grad():
        return m(ramp(torch, 2, 3, 4), torch.tensor([[False, False, True], [False] * 3]))


@use("forces")
def differentiating(torch, m):
    x = ramp(torch, 2).requires_grad_()
    force = m(x)[0]
    force.sum().backward()
    m.accumulate(x)
    return force, x.grad, m.weight.grad


@use("forces")
def lists_are_copied(torch, m):
    x = ramp(torch, 2).requires_grad_()
    before, returned = m.log, m(x)[1]
    m.log.append(9)
    return before, returned, m(x)[1]


@use("version3")
def former_meanings(torch, m):
    return m(torch.tensor([-7, 2, 5]))
