"""Every `_foreach_` overload, on lists of two small tensors."""

import functools
import re
from pathlib import Path

from tests.recordings import outcome

TABLE = Path(__file__).parents[2] / "tshim/_registry/schemas.tsv"
SCHEMAS = dict(re.findall(r"^(_foreach_[\w.]+)(?<!out)\((.*)\) ->", TABLE.read_text(), re.MULTILINE))


def tensors(torch, scale=1.0):
    return [torch.tensor([[0.2, 0.9], [0.6, 0.4]]).t() * scale, torch.tensor([0.5], dtype=torch.float64) * scale]


def call(name, torch):
    args, kwargs = [], {}
    for position, argument in enumerate(SCHEMAS[name].split(", ")):
        kind, _, label = argument.partition(" ")
        if label.startswith("alpha"):
            kwargs["alpha"] = 3
        elif kind.startswith("Tensor") and kind.endswith("[]"):
            args.append(tensors(torch, 1 - 0.3 * position))
        elif kind == "Tensor":
            args.append(torch.tensor([0.25, 3.0] if label == "scalars" else 0.25))
        elif kind in ("Scalar", "Scalar[]"):
            args.append(0.55 if kind == "Scalar" else [0.55, 2])
    if name == "_foreach_mm":
        args = [[values[0], values[0].t()] for values in args]
    base, _, overload = name.partition(".")
    result = getattr(getattr(torch.ops.aten, base), overload or "default")(*args, **kwargs)
    result = None if base.endswith("_") else result
    return result, [tensor.stride() for tensor in result or ()], args[0]


def gradients(torch):
    leaves = [tensor.requires_grad_() for tensor in tensors(torch)]
    values = torch._foreach_mul(leaves, leaves)
    torch._foreach_add_(values, torch._foreach_maximum(leaves, 0.5))
    torch.autograd.backward(torch._foreach_norm(values))
    return [leaf.grad for leaf in leaves]


def refusals(torch):
    some, integers = tensors(torch), [torch.ones(2, dtype=torch.int64)]
    return [
        outcome(torch._foreach_add, [], 1),
        outcome(torch._foreach_add, some, some[:1]),
        outcome(torch._foreach_add, some, [1.0]),
        outcome(torch._foreach_mul, some, torch.ones(2)),
        outcome(torch._foreach_mul, some, torch.full((1,), 2.0)),
        outcome(torch._foreach_add_, integers, 0.5),
        outcome(torch._foreach_div, integers, 2),
        outcome(torch._foreach_norm, integers),
        outcome(torch._foreach_norm, some, 1, torch.float64),
        outcome(torch._foreach_max, [torch.ones(0)]),
        outcome(torch._foreach_addcmul, some, some, some, torch.ones(2, 1)),
        outcome(torch._foreach_neg_, [torch.ones(1, requires_grad=True)]),
        type(torch._foreach_neg(some)).__name__,
        type(torch._foreach_neg_(some)).__name__,
    ]


SCENARIOS = {name: functools.partial(call, name) for name in SCHEMAS} | {"gradients": gradients, "refusals": refusals}
