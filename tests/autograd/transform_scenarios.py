"""Function transforms and forward mode, alone and composed."""

from tests.recordings import outcome

SCENARIOS = {}


def scenario(function):
    def seeded(torch):
        torch.manual_seed(0)
        return function(torch, torch.randn(3, 4, dtype=torch.float64))

    SCENARIOS[function.__name__] = seeded


@scenario
def vmap_with_views_writes_and_nesting(torch, x):
    def function(row, scale):
        y = (row * scale).view(2, 2).t()
        y[0].mul_(row[:2])
        return {"y": y, "constant": scale.sum(), "most": row.max(0)[1]}

    inner = torch.vmap(lambda a, b: a * b, (0, None))
    target = x.clone()
    torch.vmap(lambda row: row.add_(1))(target)
    return [
        torch.vmap(function, (0, None))(x, x[0]),
        torch.vmap(torch.sin, 1, -1, chunk_size=3)(x),
        torch.vmap(inner, (None, 0))(x[0], x[:, 0]),
        torch.vmap(torch.vmap(torch.exp))(x),
        torch.vmap(lambda index: x[index])(torch.tensor([[0, 2], [1, 1]])),
        target,
    ]


@scenario
def vmap_refusals(torch, x):
    outside = torch.zeros(4, dtype=x.dtype)
    cases = [lambda r: r.sum().item(), lambda r: r + torch.rand(4), outside.add_, lambda r: 3]
    return [outcome(torch.vmap(case), x) for case in cases], outcome(torch.vmap(torch.add), x, x.t()), outside


@scenario
def vmap_randomness(torch, x):
    same, different = (torch.vmap(lambda r: r * 0 + torch.rand(4), randomness=how)(x) for how in ("same", "different"))
    return same, different


@scenario
def backward_through_vmap(torch, x):
    weight = x[0].clone().requires_grad_()
    x.requires_grad_()
    y, shared = torch.vmap(lambda row: ((row * weight.exp()).tanh().sum(), weight * 2))(x)
    ((y * torch.arange(3)).sum() + shared.sum()).backward()
    return x.grad, weight.grad


@scenario
def gradients_of_functions(torch, x):
    func = torch.func
    weight = x[0].clone().requires_grad_()
    branchy = func.grad(lambda v: (v**3).sum() if v.sum() > 0 else v.sin().sum())
    (slope, _), (value, aux) = func.grad_and_value(lambda a, b: ((a * a).sum(), a + 1), (0, 1), True)(x, x)
    inner = func.grad(lambda v: (v * v * weight).sum())(x)
    inner.sum().backward()
    second = func.grad(func.grad(torch.sin))(x[0, 0])
    flags = [each.requires_grad for each in (slope, value, aux, second, inner)]
    return branchy(x), slope, value, second, weight.grad, flags, outcome(func.grad(torch.sin), x)


@scenario
def per_sample_gradients_and_ensembles(torch, x):
    func, nn = torch.func, torch.nn
    models = [nn.Sequential(nn.Linear(4, 2), nn.Tanh()).double() for _ in range(2)]
    weights = dict(models[0].named_parameters())

    def loss(weights, row):
        return func.functional_call(models[0], weights, (row,)).square().sum()

    stacked, _ = func.stack_module_state(models)
    return func.vmap(func.grad(loss), (None, 0))(weights, x), func.vmap(loss, (0, None))(stacked, x)


@scenario
def jacobians_and_hessians(torch, x):
    func = torch.func

    def function(a, b):
        return (a * b[0]).cumsum(0), (a @ b).exp()

    def scalar(v):
        return (v[1:] * v[:-1]).softmax(0)[0] * v.prod()

    jacobians = [transform(function, (0, 1))(x[0], x[1]) for transform in (func.jacrev, func.jacfwd)]
    nested = [
        outer(inner(scalar))(x[0]) for outer in (func.jacrev, func.jacfwd) for inner in (func.jacrev, func.jacfwd)
    ]
    return jacobians, nested, func.vmap(func.hessian(scalar))(x), func.vjp(function, x[0], x[1])[1]((x[2], x[2, 0]))


@scenario
def forward_mode(torch, x):
    fw = torch.autograd.forward_ad
    weight = x[2].clone().requires_grad_()
    with fw.dual_level():
        dual = fw.make_dual(x[0], x[1])
        target = torch.zeros(2, 4, dtype=x.dtype)
        row = target[1]
        target[:, 1:] = dual[:3].sin() * weight[:3]
        target.mul_(dual)
        found = [fw.unpack_dual(each).tangent for each in (row, target.t().flatten(), dual.detach(), x * 2)]
    found[0].sum().backward()
    return found, weight.grad, fw.unpack_dual(row).tangent


@scenario
def batched_cotangents(torch, x):
    v = x[0].clone().requires_grad_()
    return torch.autograd.grad(v.exp() * v.sum(), v, x, is_grads_batched=True)


@scenario
def transforms_under_compile(torch, x):
    function = torch.vmap(torch.func.grad(lambda row: row[1:].sin().sum() * row[0]))
    return torch.compile(function, backend="eager", fullgraph=True)(x)
