"""Custom Functions whose outputs share memory, writes to duals, and hooks that get no gradient."""

import functools
import importlib
import itertools

from tests.recordings import outcome

SCENARIOS = {}


def checkpoint(torch, function, *inputs):
    return importlib.import_module(f"{torch.__name__}.utils.checkpoint").checkpoint(
        function, *inputs, use_reentrant=False
    )


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


# What `forward` returns, from a tensor that may need no gradient and one that does.
RETURNS = {
    "itself": lambda buffer, x: buffer,
    "view": lambda buffer, x: buffer.view(4),
    "slice": lambda buffer, x: buffer[1:],
    "detached": lambda buffer, x: buffer.detach(),
    "other": lambda buffer, x: x,
    "fresh_view": lambda buffer, x: (buffer + 1)[1:],
}
USES = {
    "slice": lambda y: y[1:],
    "row": lambda y: y[0] + y[1],
    "chain": lambda y: y[None].t()[:2].flatten(),
    "unbind": lambda y: y.unbind()[1],
    "strided": lambda y: y.as_strided((2,), (1,)),
    "product": lambda y: y[:2] * 2,
    "join": lambda y: y.new_zeros(2).copy_(y[:2]),
    "write": lambda y: y.mul_(2),
    "write_to_view": lambda y: y[:2].mul_(2),
}


def shared_output(returned, needs_grad, torch):
    class Shares(torch.autograd.Function):
        @staticmethod
        def forward(ctx, buffer, x):
            return RETURNS[returned](buffer, x)

        @staticmethod
        def backward(ctx, grad):
            return grad.sum().expand(4) * -1, (grad * torch.arange(1.0, len(grad) + 1)).sum().expand(4)

    def gradients(use):
        source, x = torch.ones(4, requires_grad=needs_grad), torch.ones(4, requires_grad=True)
        USES[use](Shares.apply(source * 1, x * 1)).sum().backward()
        return source.grad, x.grad

    # tshim allows a write to a view whose base nobody else has.
    return {use: outcome(gradients, use) for use in USES if not (returned == "fresh_view" and "write" in use)}


for _case in itertools.product(RETURNS, (False, True)):
    SCENARIOS["shared_output-{}-{}".format(*_case)] = functools.partial(shared_output, *_case)


def _passing(torch):
    class Passes(torch.autograd.Function):
        @staticmethod
        def forward(ctx, buffer, x):
            return buffer

        @staticmethod
        def backward(ctx, grad):
            return -grad, 3 * grad

    return Passes.apply


@scenario
def a_write_to_the_input_after_it_was_returned(torch):
    def gradient(needs_grad, tracked, through_view):
        buffer, x = torch.ones(2, requires_grad=needs_grad) * 1, torch.ones(2, requires_grad=True)
        y = _passing(torch)(buffer, x)
        y = y[:1] if through_view else y
        buffer.mul_(x if tracked else 2)
        return torch.autograd.grad((y * 1).sum(), x)

    return [outcome(gradient, *case) for case in itertools.product((False, True), repeat=3)]


@scenario
def a_buffer_that_is_filled_step_by_step(torch):
    """As an ODE solver keeps its stages."""

    class Assign(torch.autograd.Function):
        @staticmethod
        def forward(ctx, buffer, value, index):
            ctx.index = index
            buffer.data[index] = value
            return buffer

        @staticmethod
        def backward(ctx, grad):
            return grad, grad[ctx.index], None

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    stages = Assign.apply(torch.zeros(2, 3), x * x, (..., 0))
    for n in (1, 2):
        stages = Assign.apply(stages, stages[..., :n].sum(-1) * x, (..., n))
    return torch.autograd.grad(stages[..., 2].sum() + stages.t()[1].sum(), x)


@scenario
def a_returned_input_has_its_base_and_flags(torch):
    buffer, x = torch.zeros(2), torch.ones(2, requires_grad=True)
    y = _passing(torch)(buffer, x)
    with torch.no_grad():
        quiet = y[:1]
    return y._base is buffer, y[:1]._base is buffer, buffer.requires_grad, y.is_leaf, (quiet * 1).requires_grad


DUAL_WRITES = {
    "mul_": lambda dual, other: dual.mul_(2),
    "add_": lambda dual, other: dual.add_(other),
    "copy_": lambda dual, other: dual.copy_(other),
    "zero_": lambda dual, other: dual.zero_(),
    "item": lambda dual, other: dual.__setitem__(0, 5.0),
    "view": lambda dual, other: dual[1:].mul_(other[1:]),
    "twice": lambda dual, other: dual.exp_().mul_(dual.clone()),
}


def dual_write(name, torch):
    forward, found = torch.autograd.forward_ad, []
    for tangent in torch.tensor([1.0, 2.0]), torch.tensor([1.0, 9.0, 2.0])[::2], torch.ones(1).expand(2):
        with forward.dual_level():
            primal = torch.tensor([0.5, 1.5])
            dual = forward.make_dual(primal, tangent)
            view, unpacked = dual[:1], forward.unpack_dual(dual).tangent
            DUAL_WRITES[name](dual, forward.make_dual(torch.tensor([3.0, 4.0]), torch.tensor([5.0, 6.0])))
            found += primal, tangent, unpacked, forward.unpack_dual(dual).tangent, forward.unpack_dual(view).tangent
    return found


SCENARIOS.update({f"dual_write-{name}": functools.partial(dual_write, name) for name in DUAL_WRITES})


@scenario
def a_write_to_a_result_leaves_the_tangents_of_its_operands(torch):
    forward, tangent = torch.autograd.forward_ad, torch.ones(2)
    with forward.dual_level():
        dual = forward.make_dual(torch.ones(2), tangent)
        results = [make(dual).mul_(3) for make in (lambda x: x + 1, torch.clone, lambda x: x.double())]
        return tangent, [forward.unpack_dual(each).tangent for each in (dual, *results)]


@scenario
def hooks_of_outputs_without_a_gradient(torch):
    seen = []
    x = torch.ones(4, requires_grad=True)
    for split in torch.unbind, lambda x: x.chunk(2), lambda x: torch.var_mean(x):
        first, second, *_ = split(x)
        second.retain_grad()
        second.register_hook(seen.append)
        first.sum().backward()
        seen.append(second.grad)
    return seen


@scenario
def hooks_behind_a_function_that_gives_none(torch):
    class Stops(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return None

    seen, x = [], torch.ones(2, requires_grad=True)
    middle = x * 2
    x.register_hook(lambda grad: seen.append(("leaf", grad)))
    middle.register_hook(lambda grad: seen.append(("middle", grad)))
    middle.grad_fn.register_prehook(lambda grads: seen.append(("before", grads)))
    middle.grad_fn.register_hook(lambda new, old: seen.append(("after", old)))
    x.register_post_accumulate_grad_hook(lambda leaf: seen.append("accumulated"))
    Stops.apply(middle).sum().backward()
    return seen, x.grad


@scenario
def a_hook_cannot_replace_none(torch):
    x = torch.ones(2, requires_grad=True)
    first, second = x.unbind()
    second.register_hook(lambda grad: torch.tensor(5.0))
    return outcome(first.backward), x.grad


@scenario
def a_checkpoint_calls_no_hook_on_a_path_that_is_not_taken(torch):
    seen, x, unused = [], torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
    middle = unused * 2
    first, second = checkpoint(torch, lambda a, b: (a * 2, b * 3), x, middle)
    for tensor in unused, middle, second:
        tensor.register_hook(seen.append)
    unused.register_post_accumulate_grad_hook(seen.append)
    first.sum().backward()
    return seen, x.grad


@scenario
def an_output_of_a_checkpoint_gets_what_later_outputs_send(torch):
    def layers(x):
        runs.append(len(runs))
        first = x * x
        second = first * first
        return second * first, first, second

    runs, x = [], torch.tensor([1.0, 2.0], requires_grad=True)
    last, first, second = checkpoint(torch, layers, x)
    (slope,) = torch.autograd.grad(last.sum(), first, create_graph=True)
    curvature = torch.autograd.grad(slope.sum(), x, retain_graph=True)
    first.retain_grad()
    second.register_hook(lambda grad: grad * 10)
    runs.clear()
    (last + second).sum().backward()
    return slope, curvature, first.grad, x.grad, runs


@scenario
def a_function_returns_one_new_tensor_twice(torch):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return (x.clone(),) * 2

        @staticmethod
        def backward(ctx, first, second):
            return first + 10 * second

    x = torch.ones(2, requires_grad=True)
    first, second = Twice.apply(x)
    (first.mul_(2) + second).sum().backward()
    return first is second, x.grad


@scenario
def gradients_are_retained_in_and_after_nested_checkpoints(torch):
    def inner(x):
        first = x * x
        return first, first * x, first

    def retaining(x):
        inside.append(x * x)
        inside[-1].retain_grad()
        return inside[-1] * x

    inside, x = [], torch.tensor([1.0, 2.0], requires_grad=True)
    first, second, same = checkpoint(torch, lambda x: checkpoint(torch, inner, x), x)
    first.retain_grad()
    (second + same + checkpoint(torch, retaining, x)).sum().backward()
    return first.grad, inside[0].grad, x.grad


@scenario
def an_unused_state_of_a_recurrent_layer_calls_no_hook(torch):
    seen = []
    output, state = torch.nn.RNN(1, 1)(torch.ones(2, 1, 1))
    state.register_hook(seen.append)
    output.sum().backward()
    return seen


def normalised_layout(name, torch):
    found = []
    for training, is_last in itertools.product((False, True), repeat=2):
        images = torch.ones(2, 3, 4, 4).to(memory_format=torch.channels_last if is_last else torch.contiguous_format)
        layer = torch.nn.GroupNorm(3, 3) if name == "GroupNorm" else getattr(torch.nn, name)(3)
        found.append(layer.train(training)(images).stride())
    return found


for _name in "BatchNorm2d", "SyncBatchNorm", "InstanceNorm2d", "GroupNorm":
    SCENARIOS[f"normalised_layout-{_name}"] = functools.partial(normalised_layout, _name)
