"""Custom functions, hooks, checkpointing, autocast and `__torch_function__`."""

import importlib

from tests.recordings import outcome

SCENARIOS = {}


def scenario(function):
    def seeded(torch):
        torch.manual_seed(0)
        return function(torch, torch.randn(2, 3).requires_grad_())

    SCENARIOS[function.__name__] = seeded


@scenario
def function_in_both_styles(torch, x):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale, unused):
            ctx.outputs, ctx.needs = scale, ctx.needs_input_grad
            y, order = x.exp(), x.argmax()
            ctx.mark_non_differentiable(order)
            ctx.save_for_backward(y, None)
            return y, "label", order, x

        @staticmethod
        def backward(ctx, grad, label, order, through):
            return grad * ctx.saved_tensors[0] * ctx.outputs + through, None, grad.double()

    class Square(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x, factor=3):
            return factor * x * x

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.save_for_forward(inputs[0])

        @staticmethod
        def backward(ctx, grad):
            return 7 * grad * ctx.saved_tensors[0], None

        @staticmethod
        def jvp(ctx, tangent, _):
            return 5 * tangent * ctx.saved_tensors[0]

    row = torch.ones(3, requires_grad=True)
    y, label, order, same = Exp.apply(x, 2.0, row)
    first = torch.autograd.grad(y.sum(), (x, row), create_graph=True)
    second = torch.autograd.grad(first[0].sum(), x)
    facts = label, order.requires_grad, same is x, type(y.grad_fn).__name__, y.grad_fn.needs
    data = x.detach()
    transformed = torch.func.jvp(Square.apply, (data,), (data,)), torch.vmap(torch.func.jacrev(Square.apply))(data)
    return first, second, facts, outcome(y.sum().backward), outcome(same.add_, 1), transformed


@scenario
def function_that_writes_or_misbehaves(torch, x):
    def custom(forward, backward):
        return type(
            "Custom", (torch.autograd.Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        ).apply

    def double(ctx, x):
        ctx.mark_dirty(x.mul_(2))
        return x

    def saving(ctx, x):
        ctx.save_for_backward(x)
        return x * 1

    y = x * 1
    custom(double, lambda ctx, grad: grad * 9)(y[0])
    y.sum().backward()
    wrong = [lambda ctx, g: (g, g), lambda ctx, g: g[0], lambda ctx, g: 1.0]
    errors = [outcome(custom(saving, backward)(x).sum().backward) for backward in wrong]
    z = custom(saving, lambda ctx, grad: ctx.saved_tensors[0])(y)
    y.add_(1)
    once = custom(saving, torch.autograd.function.once_differentiable(lambda ctx, grad: grad * 2))
    (slope,) = torch.autograd.grad(once(x).square().sum(), x, create_graph=True)
    return x.grad, errors, outcome(z.sum().backward), outcome(slope.sum().backward)


@scenario
def graph_hooks(torch, x):
    graph, log = torch.autograd.graph, []
    with graph.saved_tensors_hooks(lambda t: [t.detach() * 2], lambda packed: packed[0]):
        y = x.sin()
    by_edge = torch.autograd.grad(x.exp().sum(), graph.get_gradient_edge(x))
    z = y * 3
    z.grad_fn.register_prehook(lambda grads: (grads[0] + 1,))
    z.grad_fn.register_hook(lambda inputs, outputs: log.append(inputs[0]))
    graph.register_multi_grad_hook([x, y, x * 5], log.append)
    x.register_post_accumulate_grad_hook(lambda leaf: log.append(leaf.grad.clone()))
    z.sum().backward()
    return log, by_edge


@scenario
def anomalies_and_inference(torch, x):
    with torch.autograd.detect_anomaly():
        error = outcome((x * 0).sqrt().mul(0).sum().backward)
    with torch.inference_mode():
        y = x * 2
    return error, torch.is_anomaly_enabled(), y.requires_grad, y.is_inference(), x.is_inference()


@scenario
def checkpoints(torch, x):
    module, nn = importlib.import_module(f"{torch.__name__}.utils.checkpoint"), torch.nn
    net = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5), nn.Tanh(), nn.Linear(3, 3))
    found = []

    def nested(pair, *, scale):
        hidden = module.checkpoint(net, pair[0], use_reentrant=False)
        return {"y": hidden * scale * pair[1], "count": 3, "same": pair[0]}

    for run in (
        lambda: module.checkpoint(net, x, use_reentrant=True),
        lambda: module.checkpoint(net, x.detach(), use_reentrant=False),
        lambda: module.checkpoint_sequential(net, 2, x, use_reentrant=False),
        lambda: module.checkpoint(nested, (x[0], x.exp()), scale=2, use_reentrant=False)["y"],
        torch.autocast("cpu")(lambda: module.checkpoint(net, x, use_reentrant=False)),
    ):
        net.zero_grad()
        y = run()
        y.sum().backward()
        found.append([y, net[0].weight.grad.to(y.dtype), torch.rand(1)])
    (slope,) = torch.autograd.grad(module.checkpoint(torch.sin, x, use_reentrant=False).sum(), x, create_graph=True)
    return (
        found,
        torch.autograd.grad(slope.sum(), x),
        module.checkpoint(net, x.detach(), use_reentrant=True).requires_grad,
    )


@scenario
def autocast(torch, x):
    F = torch.nn.functional
    with torch.autocast("cpu"):
        low = x @ x.t()
        results = [low, low + x[:, :2], torch.cat([low, x], 1), F.mse_loss(low, low), low.softmax(0), F.linear(x, x)]
        results += [
            F.cross_entropy(low, torch.tensor([0, 1])),
            torch.einsum("ij,kj", x, x),
            x.double() @ x.double().t(),
        ]
        with torch.autocast("cpu", enabled=False):
            results.append(x @ x.t())
        flags = torch.is_autocast_enabled("cpu"), str(torch.get_autocast_dtype("cpu"))
    low.sum().backward()
    return [str(each.dtype) for each in results], flags, torch.is_autocast_enabled("cpu"), str(x.grad.dtype)


@scenario
def subclasses_and_tensor_likes(torch, x):
    log = []

    class Plain(torch.Tensor):
        pass

    class Logged(Plain):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func in (torch.add, torch.nn.functional.relu, torch.Tensor.__getitem__, torch.Tensor.to, torch.cat):
                log.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    class Like:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return f"took {func.__name__}" if func is not torch.sin else NotImplemented

    a, b = x.as_subclass(Plain), x.as_subclass(Logged)
    results = [a + 1, 2 - a, a.T, a.max(0).values, torch.add(a, b), torch.nn.functional.relu(b), b[0], b.to(torch.half)]
    results += [torch.cat([x, b]), torch.nn.Linear(3, 1)(a), a.detach(), torch.nn.Parameter(x.detach()) * 2]
    a.sum().backward()
    taken = torch.mul(x, Like()), torch.nn.functional.softmax(Like(), 0), outcome(torch.sin, Like())
    return [type(each).__name__ for each in results], log, taken, x.grad, repr(a[0, :0].detach())


@scenario
def function_modes(torch, x):
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            return result * 2 if func in (torch.ones, torch.tensor, torch.nn.functional.relu) else result

    with Doubling(), Doubling():
        found = torch.ones(1), torch.tensor(3), torch.nn.functional.relu(x), torch.zeros(1) + 1
    return found, torch.ones(1)
