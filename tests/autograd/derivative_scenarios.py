"""gradcheck, autograd.functional, and the hooks and modules that depend on custom nodes."""

import itertools

from tests.recordings import outcome


def _point(torch, *values, dtype=None):
    return torch.tensor(values or (0.5, -1.25, 2.0), dtype=dtype or torch.float64, requires_grad=True)


def _square(torch, backward, jvp=None):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return backward(ctx.saved_tensors[0], grad)

        @staticmethod
        def jvp(ctx, tangent):
            return jvp(ctx.saved_tensors[0], tangent)

    return Square.apply


def gradcheck_finds_faults(torch):
    x, calls = _point(torch), itertools.count()
    rules = {
        "right": lambda x, g: 2 * x * g,
        "factor": lambda x, g: 2.1 * x * g,
        "permuted": lambda x, g: (2 * x * g).flip(0),
        "none": lambda x, g: None,
        "detached": lambda x, g: 2 * x.detach() * g,
        "unsteady": lambda x, g: 2 * x * g * (1 + 1e-9 * next(calls)),
        "offset": lambda x, g: 2 * x * g + 1e-8,
    }
    check, again = torch.autograd.gradcheck, torch.autograd.gradgradcheck
    found = {}
    for name, rule in rules.items():
        square = _square(torch, rule)
        found[name] = [outcome(check, square, x, fast_mode=fast) for fast in (False, True)]
        found[name] += [check(square, x, raise_exception=False, nondet_tol=1e-6)]
    found["second"] = [outcome(again, _square(torch, rules[name]), x) for name in ("right", "detached")]
    for name in ("right", "factor"):
        found[f"forward {name}"] = outcome(check, _square(torch, rules["right"], rules[name]), x, check_forward_ad=True)
    branching = _square(torch, lambda x, g: 2 * x * g if g.sum().item() else g * 0)
    found["unbatchable"] = [outcome(check, branching, x, check_batched_grad=flag) for flag in (False, True)]
    return found, x, x.grad, x._version


def gradcheck_options(torch):
    x, z = _point(torch), _point(torch, 1 + 2j, -0.5j, 2 - 1j, dtype=torch.complex128)
    check, again = torch.autograd.gradcheck, torch.autograd.gradgradcheck
    everything = {"check_forward_ad": True, "check_batched_grad": True, "check_batched_forward_grad": True}
    holder = [x]
    return {
        "all modes": check(lambda a, n: (a * a * n, a), (x, 3), check_grad_dtypes=True, **everything),
        "complex": [check(lambda a, b: (a * b.conj(), b.real), (x, z), fast_mode=fast) for fast in (False, True)],
        "complex forward": check(lambda b: b * b.conj(), z, check_forward_ad=True, check_backward_ad=False),
        "unconjugated": outcome(check, _square(torch, lambda x, g: 2 * x * g), z),
        "integer output": check(lambda a: (a * a, (a > 0).long()), x),
        "closure": check(lambda _: holder[0] * holder[0], x),
        "unused": check(lambda a, b: a * a, (x, _point(torch))),
        "empty": check(lambda a: a * 2, torch.zeros(0, dtype=torch.float64, requires_grad=True)),
        "constant": [outcome(check, lambda a: a.detach() * 2, x), check(lambda a: torch.ones(2), x)],
        "second": again(lambda a: a * a, x, gen_non_contig_grad_outputs=True, check_fwd_over_rev=True),
        "refused": [
            outcome(check, torch.sin, x.detach()),
            outcome(check, torch.sin, x[:1].expand(3)),
            outcome(check, torch.sin, x, check_backward_ad=False),
        ],
    }


def _pair(a, b):
    return a * a * b, (a * b).sum()


def _energy(a, b):
    return (a * a * b).sum()


def vector_products(torch):
    functional, found = torch.autograd.functional, {}
    point, v = (_point(torch), _point(torch, 3.0, 1.0, -2.0)), _point(torch, 1.0, 2.0, 3.0).detach()
    for graph in (False, True):
        results = [
            functional.vjp(_pair, point, (v, v[0]), graph),
            functional.jvp(_pair, point, (v, -v), graph),
            functional.vhp(_energy, point, (v, -v), graph),
            functional.hvp(_energy, point, (v, -v), graph),
        ]
        found[graph] = results, [products[0].requires_grad for _, products in results]
    found["through"] = [torch.autograd.grad(products[0].sum(), point) for _, products in results]
    with torch.no_grad():
        found["no_grad"] = functional.vjp(lambda a: (a * a).sum(), point[0]), functional.jvp(torch.square, v[0])
    for name in ("vjp", "jvp", "vhp", "hvp"):
        product, vector = getattr(functional, name), v[0] if name == "vjp" else (v, v)
        found[name] = [
            [outcome(product, f, point, vector, strict=strict) for strict in (False, True)]
            for f in (lambda a, b: (a * a).sum(), lambda a, b: v.sum(), lambda a, b: (a + b).sum())
        ]
        found[name] += [outcome(product, _energy, point, v[:2]), outcome(product, _energy, (v, 2.0), vector)]
    return found


def jacobians_and_hessians(torch):
    jacobian, hessian = torch.autograd.functional.jacobian, torch.autograd.functional.hessian
    x, y = _point(torch), _point(torch, 3.0, 1.0, -2.0)
    ways = [(False, "reverse-mode"), (True, "reverse-mode"), (True, "forward-mode")]
    return {
        "jacobian": [jacobian(_pair, (x, y), False, False, *way) for way in ways],
        "hessian": [hessian(_energy, (x, y), False, False, *way) for way in ways],
        "single": [
            (jacobian(torch.square, x, False, False, *w), hessian(torch.prod, x, False, False, *w)) for w in ways
        ],
        "unused": [jacobian(lambda a, b: a * 2, (x, y), False, False, *way) for way in ways],
        "same input twice": jacobian(_energy, (x, x), create_graph=True),
        "graph": torch.autograd.grad(hessian(_energy, (x, y), create_graph=True)[0][0].sum(), y),
        "refused": [
            outcome(jacobian, lambda a, b: a * 2, (x, y), strict=True),
            outcome(jacobian, _pair, (x, y), strict=True, vectorize=True),
            outcome(jacobian, _pair, (x, y), strategy="forward-mode"),
            outcome(jacobian, _pair, (x, y), strategy="sideways"),
            outcome(jacobian, lambda a: [a], x),
            outcome(hessian, torch.square, x),
            outcome(hessian, torch.sum, x, strict=True),
        ],
    }


def module_backward_hooks(torch):
    torch.manual_seed(0)
    nn, seen = torch.nn, []
    net = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
    net[2].register_full_backward_pre_hook(lambda module, outputs: (outputs[0] * 2,))
    net[1].register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] + 1,))
    handle = nn.modules.module.register_module_full_backward_hook(
        lambda module, inputs, outputs: seen.append((type(module).__name__, inputs, outputs))
    )
    try:
        for x in (torch.ones(1, 3, requires_grad=True), torch.ones(1, 3)):
            net(x).sum().backward()
            seen.append((x.grad, net[0].weight.grad.clone()))
    finally:
        handle.remove()

    class Fork(nn.Module):
        def forward(self, a, count, b):
            return a * count, None, a * b

    fork, old = Fork(), nn.Tanh()
    fork.register_full_backward_hook(lambda module, inputs, outputs: seen.append((inputs, outputs)))
    fork(_point(torch), 2, _point(torch).detach())[2].sum().backward()
    old.register_backward_hook(lambda module, inputs, outputs: seen.append((inputs, outputs)))
    old(torch.ones(1, 3, requires_grad=True)).sum().backward()
    writer = nn.ReLU(inplace=True)
    writer.register_full_backward_hook(lambda *_: None)
    return seen, outcome(writer, _point(torch) * 1)


def lazy_modules(torch):
    def build():
        return nn.Sequential(nn.LazyConv1d(2, 2), nn.LazyBatchNorm1d(), nn.LazyInstanceNorm1d(), nn.LazyLinear(3))

    torch.manual_seed(0)
    nn = torch.nn
    net, loaded = build(), build()
    before = repr(net), list(net.state_dict()), outcome(lambda: net[0].weight + 1), outcome(lambda: net[0].weight.shape)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    output = net(torch.randn(2, 3, 4))
    output.backward(torch.ones_like(output))
    optimizer.step()
    loaded.load_state_dict(net.state_dict())
    wide = nn.LazyLinear(2).double()
    wide(torch.ones(1, 3, dtype=torch.float64))
    return before, repr(net), output, net[3].bias, loaded[3].bias, type(net[0].weight).__name__, wide.weight


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        gradcheck_finds_faults,
        gradcheck_options,
        vector_products,
        jacobians_and_hessians,
        module_backward_hooks,
        lazy_modules,
    )
}
