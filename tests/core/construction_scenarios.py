"""Tensors made from containers, storages and subclasses."""

import array
import collections
import copy
import decimal
import fractions
import functools
import io
import pickle
import sys

import numpy as np

from tests.recordings import outcome


class Indexed:
    """A subscript finds one of `items`, and iteration gives `shown`, as pandas' containers can differ in."""

    def __init__(self, items, shown=None):
        self.items, self.shown = items, shown

    def __len__(self):
        return len(self.items)

    def __getitem__(self, position):
        return self.items[position]

    def __iter__(self):
        return iter(self.items if self.shown is None else self.shown)


class Sized:
    def __len__(self):
        return 2

    def __getitem__(self, position):
        return [1.5, 2.5][position]


class Convertible:
    def __array__(self, dtype=None, copy=None):
        return np.ones(2)


class Index:
    def __index__(self):
        return 3


class Real:
    def __float__(self):
        return 2.5


DATA = {
    "frame": lambda torch: Indexed([np.array([1.5, 4.5])] * 2, range(3)),
    "square_frame": lambda torch: Indexed([np.array([1.5, 4.5])] * 2, range(2)),
    "labelled_frame": lambda torch: Indexed({"a": [1, 2], "b": [3, 4]}),
    "series": lambda torch: Indexed(np.array([1.1, 2.0]), [1.1, 2.0]),
    "int32_series": lambda torch: Indexed(np.array([1, 2], np.int32), [1, 2]),
    "shuffled_series": lambda torch: Indexed({1: np.float64(1), 0: np.float64(2)}, [1.0, 2.0]),
    "filtered_series": lambda torch: Indexed({3: np.float64(1), 5: np.float64(2)}, [1.0, 2.0]),
    "series_with_a_gap": lambda torch: Indexed({0: np.float64(1), 5: np.float64(2)}, [1.0, 2.0]),
    "list_of_series": lambda torch: [Indexed(np.array([1.1, 2.0]), [1.1, 2.0])] * 2,
    "sized": lambda torch: Sized(),
    "convertible": lambda torch: Convertible(),
    "range": lambda torch: range(3),
    "deque": lambda torch: collections.deque([1, 2.5]),
    "array": lambda torch: array.array("d", [1, 2]),
    "bytes": lambda torch: b"ab",
    "bytearray": lambda torch: bytearray(b"ab"),
    "memoryview": lambda torch: memoryview(b"ab"),
    "set": lambda torch: {1, 2},
    "dict": lambda torch: {0: 1, 1: 2},
    "values": lambda torch: {0: 1}.values(),
    "generator": lambda torch: (n for n in range(2)),
    "none": lambda torch: [1, None],
    "fraction": lambda torch: [fractions.Fraction(1, 2)],
    "decimal": lambda torch: [decimal.Decimal("1.5")],
    "index": lambda torch: [Index()],
    "real": lambda torch: [Real()],
    "numpy_scalars": lambda torch: [np.float32(1), 2.5, np.int8(3)],
    "numpy_bool": lambda torch: [np.True_, False],
    "object_array": lambda torch: np.array([1, 2], object),
    "string_array": lambda torch: np.array(["1"]),
    "masked_array": lambda torch: np.ma.array([1.0, 2.0], mask=[0, 1]),
    "reversed_array": lambda torch: [np.arange(3)[::-1]],
    "empty_rows": lambda torch: [[], []],
    "ragged": lambda torch: [[1], [2, 3]],
    "number_and_row": lambda torch: [1, [2]],
    "row_and_number": lambda torch: [[2], 1],
    "one_element_tensors": lambda torch: [torch.ones(1, 1), torch.ones(())],
    "tensor_rows": lambda torch: [torch.ones(2), torch.ones(2)],
    "row_and_tensor": lambda torch: [[1, 2], torch.ones(2)],
    "untyped_storage": lambda torch: torch.tensor([1.0, 2.0]).untyped_storage(),
    "typed_storage": lambda torch: torch.tensor([1.0, 2.0]).storage(),
    "long_storage": lambda torch: torch.tensor([1, 2]).storage(),
}
MAKERS = {
    "inferred": lambda torch, data: torch.tensor(data),
    "float32": lambda torch, data: torch.tensor(data, dtype=torch.float32),
    "int64": lambda torch, data: torch.as_tensor(data, dtype=torch.int64),
    "Tensor": lambda torch, data: torch.Tensor(data),
}

# PyTorch refuses these, and tshim converts the values.
NOT_COMPARED = dict.fromkeys(
    "numpy_scalars numpy_bool one_element_tensors tensor_rows row_and_tensor".split(), ["int64"]
)
NOT_COMPARED |= {"typed_storage": ["int64"], "long_storage": ["inferred", "float32"]}


def made_from(name, torch):
    makers = [maker for maker in MAKERS if maker not in NOT_COMPARED.get(name, ())]
    return {maker: outcome(MAKERS[maker], torch, DATA[name](torch)) for maker in makers}


SCENARIOS = {f"made_from-{name}": functools.partial(made_from, name) for name in DATA}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


@scenario
def memory_of_storages(torch):
    source = torch.ones(1000)
    made = [make(source.untyped_storage(), dtype=torch.float32) for make in (torch.tensor, torch.as_tensor)]
    source.zero_()
    return sys.getsizeof(source.untyped_storage()) > 4000, [each[0] for each in made]


@scenario
def asarray_reads_the_bytes_of_a_buffer(torch):
    return torch.asarray(array.array("h", [1, 2]), dtype=torch.uint8)


def _subclasses(torch):
    class Tagged(torch.Tensor):
        def new_empty(self, *args, **kwargs):
            return super().new_empty(*args, **kwargs).as_subclass(Tagged)

    class Wrapper(torch.Tensor):
        @staticmethod
        def __new__(cls, inner):
            return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)

        def __init__(self, inner):
            self.inner = inner

        def __tensor_flatten__(self):
            return ["inner"], None

        @staticmethod
        def __tensor_unflatten__(inner, context, size, stride):
            return Wrapper(inner["inner"])

        @classmethod
        def __torch_dispatch__(cls, func, types, args, kwargs=None):
            found = func(*[each.inner if isinstance(each, cls) else each for each in args], **(kwargs or {}))
            name = func.overloadpacket.__name__
            return args[0] if name.endswith("_") else cls(found) if name in ("detach", "clone", "_to_copy") else found

    # So that pickle finds them.
    Tagged.__qualname__, Wrapper.__qualname__ = "Tagged", "Wrapper"
    globals().update(Tagged=Tagged, Wrapper=Wrapper)
    return {"Tagged": lambda values: values.as_subclass(Tagged), "Wrapper": Wrapper}


def _saved_and_loaded(torch, value):
    torch.save(value, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


def parameter_of(name, torch):
    nn, make = torch.nn, _subclasses(torch)[name]

    def facts(value):
        return type(value).__name__, isinstance(value, nn.Parameter), value.requires_grad, value.is_leaf, value.dtype

    def after(change):
        layer = nn.Linear(2, 2, bias=False)
        layer.weight = nn.Parameter(make(torch.tensor([[1.0, 2.0], [3.0, 4.0]])))
        before, layer = layer.weight, change(layer)
        (y := layer(torch.ones(1, 2, dtype=layer.weight.dtype))).sum().backward()
        names = [name for name, _ in layer.named_parameters()]
        return facts(layer.weight), layer.weight is before, names, y.tolist(), layer.weight.grad.tolist()

    def loading(layer, assign):
        layer.load_state_dict({"weight": make(torch.eye(2))}, assign=assign)
        return layer

    changes = {
        "nothing": lambda layer: layer,
        "double": lambda layer: layer.double(),
        "float": lambda layer: layer.float(),
        "deepcopy": copy.deepcopy,
        "pickle": lambda layer: pickle.loads(pickle.dumps(layer)),
        "save": functools.partial(_saved_and_loaded, torch),
        "load": lambda layer: loading(layer, False),
        "assign": lambda layer: loading(layer, True),
    }
    if name == "Tagged":  # PyTorch's pickle of one is no leaf any more
        del changes["pickle"], changes["save"]
    frozen = nn.Parameter(source := make(torch.ones(2)), requires_grad=False)
    found = {key: outcome(after, change) for key, change in changes.items()}
    found["list"] = facts(nn.ParameterList([frozen, source])[0]), facts(nn.ParameterDict({"a": source})["a"])
    found["others"] = facts(frozen), facts(source), facts(frozen.detach()), facts(nn.Parameter(frozen))
    found["subclass"] = outcome(lambda: facts(type("Own", (nn.Parameter,), {})(source)))
    found["buffer"] = type(nn.Buffer(source)).__name__, isinstance(nn.Buffer(source), nn.Buffer)
    return found


SCENARIOS.update({f"parameter_of-{name}": functools.partial(parameter_of, name) for name in ("Tagged", "Wrapper")})


@scenario
def parameter_of_a_subclass_that_detach_loses(torch):
    class Plain(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

    sources = torch.ones(2).as_subclass(Plain), torch.nn.Parameter(torch.ones(2))
    return [outcome(lambda source=source: type(torch.nn.Parameter(source)).__name__) for source in sources]


@scenario
def helpers_keep_a_subclass_and_constructors_drop_it(torch):
    own = type("Own", (torch.Tensor,), {})
    x, rnn = torch.ones(1, 1, 2).as_subclass(own), torch.nn.utils.rnn
    kept = [
        torch.utils.data.default_collate([x, x]),
        *next(iter(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x)))),
        *rnn.pad_packed_sequence(rnn.pack_padded_sequence(x, [1])),
        torch.nn.grad.conv1d_input(x.shape, x, x[..., :1]),
        torch._utils._flatten_dense_tensors([x, x]),
        torch.as_tensor(x),
    ]
    made = [torch.tensor(x), torch.as_tensor(x, dtype=torch.int32), torch.asarray(x, copy=True)]
    return [type(each).__name__ for each in (*kept, *made, torch.autograd.Variable(x), torch.from_dlpack(x))]


@scenario
def python_functions_hand_over_calls_in_one_form(torch):
    class Listener:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__, len(args), [(key, value is x or value) for key, value in (kwargs or {}).items()]

    x, functional = Listener(), torch.nn.functional
    return [
        functional.dropout(x, 0.25),
        functional.layer_norm(input=x, normalized_shape=[2]),
        functional.embedding(torch.ones(1), x, 0),
        functional.linear(x, x, None),
        torch.tensordot(x, x, 1),
        torch.einsum("i,i", (x, x)),
        torch.einsum(torch.ones(1), [0], x, [0]),
        torch.Tensor.norm(x, 1),
        torch.nn.init.normal_(x, 2.0),
    ]


@scenario
def operators_hand_over_their_methods(torch):
    names, seen = "add add_ mul div lt remainder bitwise_or half __rsub__ __and__ __pow__".split(), []
    table = {getattr(torch.Tensor, name): name for name in names}

    class Own(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append((table.get(func), func.__name__))
            return super().__torch_function__(func, types, args, kwargs)

    class Foreign:
        def __radd__(self, other):
            return "asked"

    x = torch.ones(1, dtype=torch.int64).as_subclass(Own)
    x += 1
    results = [x + 1, 2 * x, x / 4, x < 3, x % 2, 1 | x, x.half(), 5 - x, x & 3, x**2]
    return list(seen), results, x + Foreign(), outcome(lambda: x + "text")


@scenario
def any_sequence_is_an_index(torch):
    x = torch.arange(6.0).view(3, 2)
    positions, mask = Indexed([2, 0], [2, 0]), Indexed([False, True, True], [False, True, True])
    found = [x[positions], x[positions, 1], x[mask]]
    x[mask] = 9.0
    return found, x
