"""Custom operators."""

from collections.abc import Sequence

import numpy as np

from tests.recordings import outcome


def _point(torch):
    return torch.tensor([0.5, -1.0, 2.0], requires_grad=True)


def an_operator_in_numpy(torch):
    @torch.library.custom_op("scenes::wave", mutates_args=(), device_types="cpu")
    def wave(x: torch.Tensor, rate: float = 2.0, *, shift: int = 0) -> torch.Tensor:
        return torch.from_numpy(np.sin(x.detach().numpy() * rate) + shift)

    x, seen = _point(torch), []
    found = [outcome(wave(x).sum().backward), outcome(wave, x.to("meta"))]
    wave.register_fake(lambda x, rate=2.0, *, shift=0: x.new_empty(x.shape))

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        seen.append((inputs[1], keyword_only_inputs))
        ctx.save_for_backward(inputs[0])
        ctx.rate = inputs[1]

    def backward(ctx, grad):
        return grad * ctx.rate * (ctx.saved_tensors[0] * ctx.rate).cos(), None

    wave.register_autograd(backward, setup_context=setup_context)
    wave.register_vmap(lambda info, dims, x, *rest, **named: (wave(x, *rest, **named), dims[0]))
    packet = torch.ops.scenes.wave
    y = packet.default(rate=3, x=x, shift=1)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    found += [y, type(y.grad_fn).__name__, slope, torch.autograd.grad(slope.sum(), x), list(packet(x.to("meta")).shape)]
    found += [torch.vmap(wave)(torch.ones(2, 3)), repr(wave), repr(packet), repr(packet.default), packet.default.name()]
    refused = [(x, "fast"), (), (x, 1.0, 2), (3.0,)]
    return found, seen[0], [outcome(packet, *args) for args in refused], hasattr(torch.ops.scenes, "absent")


def lists_and_writes(torch):
    library, needs = torch.library, []

    @library.custom_op("scenes::spread", mutates_args=())
    def spread(xs: Sequence[torch.Tensor], k: torch.Tensor | None) -> tuple[list[torch.Tensor], torch.Tensor]:
        return [x * 2 for x in xs], sum(xs[1:], xs[0])

    def backward(ctx, each, total):
        needs.append(ctx.needs_input_grad)
        return [2 * grad + total for grad in each], None

    library.register_autograd("scenes::spread", backward)
    x = _point(torch)
    each, total = spread((x, x.detach()), None)
    (each[0] * total).sum().backward()

    @library.custom_op("scenes::bump_", mutates_args=("x",))
    def bump_(x: torch.Tensor) -> None:
        x.numpy()[...] += 1

    @library.custom_op("scenes::same", mutates_args=())
    def same(x: torch.Tensor) -> torch.Tensor:
        return x[:1]

    factor = torch.ones(3)
    product = x * factor
    written = bump_(factor), factor, outcome(product.sum().backward), bump_(factor.to("meta"))
    return each, x.grad, needs, written, outcome(same, factor), outcome(bump_.register_autograd, backward)


def kernels_by_device_and_autocast(torch):
    def double(x):
        return x * 2

    op = torch.library.custom_op("scenes::double", double, mutates_args=(), schema="(Tensor x) -> Tensor")
    op.register_kernel("cpu", lambda x: x * 3)
    op.register_autocast("cpu", torch.bfloat16)
    x = torch.ones(2)
    with op.set_kernel_enabled("cpu", False), torch.autocast("cpu"):
        inside = op(x)
    elsewhere = torch.library.custom_op(
        "scenes::far", double, mutates_args=(), schema="(Tensor x) -> Tensor", device_types="cuda"
    )
    return inside, op(x), outcome(elsewhere, x)


def libraries(torch):
    library, x = torch.library.Library("scenes_too", "DEF"), _point(torch)
    names = [library.define("pad(Tensor x,int[2]  by = 1, str how='a,b') -> Tensor")]
    names += [library.define("pad.pair(Tensor x, Tensor y) -> (Tensor a, Tensor b)")]
    library.impl("pad", lambda x, by=(1, 1), how="a,b": x * by[0] * len(how))
    torch.library.impl(library, "pad.pair", "CPU")(lambda x, y: (x + y, x - y))
    torch.library.define("scenes_too::cube", "(Tensor x) -> Tensor", lib=library)
    torch.library.impl("scenes_too::cube", "default", lambda x: x.detach() ** 3, lib=library)
    torch.library.register_fake("scenes_too::cube", lambda x: x.new_empty(7), lib=library)

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.detach() ** 3

        @staticmethod
        def backward(ctx, grad):
            return grad * 5

    library.impl("cube", lambda x: Cube.apply(x), "AutogradCPU")
    space = torch.ops.scenes_too
    found = [space.pad(x), space.pad(x, [2, 3], how="z"), space.pad(x.detach(), x.detach()), space.pad.overloads()]
    found += [torch.autograd.grad((space.pad(x) + space.cube(x)).sum(), x), list(space.cube(x.to("meta")).shape)]
    found += [outcome(library.define, "pad(Tensor x) -> Tensor"), outcome(library.define, "pad(")]
    library._destroy()
    return names, found, hasattr(space, "pad")


def inferred_schemas(torch):
    Tensor, infer = torch.Tensor, torch.library.infer_schema

    def wide(
        a: Tensor,
        b: Tensor | None,
        c: list[Tensor],
        d: Sequence[Tensor | None],
        e: list[int] | None = None,
        f: str = "x",
        g: torch.dtype = torch.float32,
        *,
        h: int | float | bool = 2,
        i: bool = True,
    ) -> tuple[Tensor, int, list[Tensor]]: ...

    def odd(a: dict) -> None: ...

    found = [infer(wide, mutates_args=("b", "c")), infer(wide, mutates_args="unknown", op_name="wide")]
    refused = [(odd, ()), (lambda a: a, ()), (wide, ("e",)), (wide, ("z",)), (wide, "a")]
    return found, [outcome(infer, function, mutates_args=names) for function, names in refused]


def hooks_on_one_saved_tensor(torch):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[1], grad * ctx.saved_tensors[0]

    a, b = _point(torch), _point(torch)
    y = Product.apply(a, b)
    saved = y.grad_fn._raw_saved_tensors[1]
    saved.register_hooks(lambda tensor: tensor.tolist(), lambda values: torch.tensor(values) * 10)
    again = outcome(saved.register_hooks, abs, abs)
    y.sum().backward()
    with torch.autograd.set_multithreading_enabled(False):
        flag = torch.autograd.is_multithreading_enabled()
    flags = flag, torch.autograd.is_multithreading_enabled()
    return a.grad, b.grad, again, isinstance(saved, torch.autograd.SavedTensor), flags


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        an_operator_in_numpy,
        lists_and_writes,
        kernels_by_device_and_autocast,
        libraries,
        inferred_schemas,
        hooks_on_one_saved_tensor,
    )
}
