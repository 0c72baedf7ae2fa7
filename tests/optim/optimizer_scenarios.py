"""Twenty steps of each optimizer. Gradients come from NumPy, so that the update is all that is being tested."""

import functools
import importlib
import inspect
import json
from pathlib import Path

import numpy as np

from tests.recordings import outcome

STEPS = 20
OPTIONS = json.loads(Path(__file__).with_name("optim_db.json").read_text())
del OPTIONS["SparseAdam"]
# What `optim_db` leaves out, or never reaches in 20 steps.
OPTIONS["ASGD"] += [{"t0": 5, "alpha": 0.5, "lambd": 0.2}]
OPTIONS["Adafactor"] += [{"eps": [0.5, 2.0], "lr": 0.6}]
OPTIONS["Adam"] += [{"lr": {"tensor": 0.05}, "weight_decay": 0.3, "decoupled_weight_decay": True}]
OPTIONS["Adam"] += [{"lr": 0.3, "betas": [0.5, 0.5], "amsgrad": True, "weight_decay": 0.1}]
OPTIONS["LBFGS"] += [{"history_size": 2, "max_iter": 3, "lr": 0.3}, {"line_search_fn": "strong_wolfe", "max_iter": 4}]
OPTIONS["LBFGS"] += [{"line_search_fn": "strong_wolfe", "lr": lr, "max_iter": 3, "max_eval": 9} for lr in (0.01, 30)]
OPTIONS["Muon"] += [{"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}]
OPTIONS["Rprop"] += [{"step_sizes": [0.008, 0.02]}]
ELEMENTWISE = [name for name in OPTIONS if name not in ("Adafactor", "LBFGS", "Muon")]


def parameters(torch, shapes=((3, 2), (2,)), dtype="float32"):
    rng = np.random.default_rng(0)
    values = [rng.normal(size=shape) + (1j * rng.normal(size=shape) if "complex" in dtype else 0) for shape in shapes]
    return [torch.tensor(np.asarray(value).astype(dtype), requires_grad=True) for value in values]


def set_gradients(torch, params, step):
    """A pull towards zero, with noise that makes the sign change."""
    for index, param in enumerate(params):
        values = np.array(param.tolist())
        noise = np.random.default_rng([step, index]).normal(size=values.shape)
        param.grad = torch.tensor(np.asarray(values + noise).tolist(), dtype=param.dtype)


def build(torch, name, params, options):
    def decode(value):
        if isinstance(value, dict):
            return torch.tensor(value["tensor"])
        return tuple(value) if isinstance(value, list) else value

    return getattr(torch.optim, name)(params, **{key: decode(value) for key, value in options.items()})


def flat(torch, params):
    return torch.tensor([x for param in params for x in param.detach().reshape(-1).tolist()], dtype=params[0].dtype)


def trajectory(name, options, torch, dtype="float32", shapes=None):
    params = parameters(torch, shapes or (((3, 2), (2, 3)) if name == "Muon" else ((3, 2), (2,))), dtype)
    optimizer, path = build(torch, name, params, options), []
    for step in range(STEPS):
        set_gradients(torch, params, step)
        optimizer.step()
        path.append(flat(torch, params))
    return torch.stack(path), optimizer.state_dict()


def rosenbrock(options, torch):
    """LBFGS on a curved valley. It branches on rounding errors near the minimum, so it starts afresh elsewhere."""
    x = torch.tensor([-1.2, 1.0], dtype=torch.float64, requires_grad=True)
    options = {"max_iter": 2, "max_eval": 6} | options
    optimizer, path = build(torch, "LBFGS", [x], options), []

    def closure():
        a, b = x.tolist()
        x.grad = torch.tensor([2 * (a - 1) - 8 * a * (b - a * a), 4 * (b - a * a)], dtype=torch.float64)
        return torch.tensor((1 - a) ** 2 + 2 * (b - a * a) ** 2, dtype=torch.float64)

    for step in range(STEPS):
        if step % 2 == 0:
            x.detach().copy_(torch.tensor([-1.2 + 0.05 * step, 1.0 - 0.1 * step]))
            optimizer.state.clear()
        path.append([optimizer.step(closure).item(), *x.tolist()])
    state = optimizer.state[x]
    # The steps' lengths pass through float32 when lr is a tensor.
    return torch.tensor(path), sorted(state), state["func_evals"], state["n_iter"], len(state["old_dirs"])


def irregular(name, options, torch):
    """Two groups, a changing rate, and gradients that come late or not at all, so that step counts differ."""
    params = parameters(torch, [(2,)] * 4)
    optimizer = build(torch, name, [{"params": params[:3]}, {"params": params[3:], "lr": 0.2}], options)
    for step in range(STEPS):
        set_gradients(torch, params, step)
        params[2].grad = None
        if step < 3 or step % 4 == 0:
            params[1].grad = None
        optimizer.param_groups[0]["lr"] = 0.1 / (1 + step)
        optimizer.step()
    return params, optimizer.state_dict()


def aliased(torch):
    """A parameter listed twice is stepped twice, and parameters may be views of one buffer."""
    (twice,), buffer = parameters(torch, [(2,)]), torch.arange(5.0)
    params = [twice, twice, *(torch.nn.Parameter(view) for view in (buffer[:2], buffer[2:4], buffer[1:3]))]
    optimizer = torch.optim.Adam(params, lr=0.1)
    for step in range(3):
        set_gradients(torch, params, step)
        optimizer.step()
    return twice, buffer, [state["step"] for state in optimizer.state.values()]


def momentum_switched(name, torch):
    params = parameters(torch)
    optimizer = build(torch, name, params, {"momentum": 0.5})
    for step, momentum in enumerate([0.5, 0.9, 0.0, 0.0, 0.7]):
        optimizer.param_groups[0]["momentum"] = momentum
        set_gradients(torch, params, step)
        optimizer.step()
    return params, optimizer.state_dict()


def differentiable(name, options, torch):
    (start,) = parameters(torch, [(2,)], "float64")
    param = start.clone()
    optimizer = build(torch, name, [param], options | {"differentiable": True})
    for _ in range(2):
        param.grad = start * start + 1
        optimizer.step()
    # In this mode PyTorch works out the bias corrections in float32.
    return param.float(), torch.autograd.grad(param, start, torch.ones_like(param))[0].float()


def functional(name, torch):
    """The function beside each class, called with the lists of a state that is already under way."""
    function = getattr(importlib.import_module(f"{torch.__name__}.optim.{name.lower()}"), name.lower())
    params, arguments = [param.detach() for param in parameters(torch)], {}
    numbers = dict(lr=0.1, eps=1e-3, weight_decay=0.2, beta1=0.8, beta2=0.9, etaplus=1.3, step_size_max=1.0, t0=1.0)
    for index, (key, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is parameter.KEYWORD_ONLY:
            is_flag = key in ("amsgrad", "centered", "nesterov", "maximize")
            arguments[key] = True if is_flag else numbers.get(key, 0.3)
        elif key in ("state_steps", "mus", "etas", "mu_products"):
            arguments[key] = [torch.tensor(2.0 if key == "state_steps" else 0.5) for _ in params]
        elif key != "params" and parameter.default is parameter.empty:
            arguments[key] = [torch.full_like(param, 1 / index) for param in params]
    function(params, **arguments)
    return params, arguments


def fused(name, overflowed, torch):
    params = [param.detach() for param in parameters(torch)]
    grads, *state = ([torch.full_like(param, 1 / n) for param in params] for n in (1, 2, 3, 4))
    steps = [torch.tensor(3.0), torch.tensor(5.0)]
    shared = dict(lr=0.1, weight_decay=0.2, maximize=False, grad_scale=torch.tensor(4.0))
    shared["found_inf"] = torch.tensor(float(overflowed))
    if name == "sgd":
        options = dict(momentum=0.9, dampening=0.1, nesterov=False, is_first_step=False)
        torch._fused_sgd_(params, grads, state[0], **options, **shared)
    elif name == "adagrad":
        torch._fused_adagrad_(params, grads, state[0], steps, lr_decay=0.1, eps=1e-8, **shared)
    else:
        options = dict(beta1=0.9, beta2=0.99, eps=1e-8, amsgrad=True)
        getattr(torch, f"_fused_{name}_")(params, grads, *state, steps, **options, **shared)
    return params, grads, state, steps


def interface(name, torch):
    cls = getattr(torch.optim, name)
    signature = [(p.name, str(p.kind), repr(p.default)) for p in inspect.signature(cls).parameters.values()]
    params = parameters(torch, [(1, 1)] * (1 if name == "LBFGS" else 2))
    optimizer = cls([{"params": [(f"w{n}", param)]} for n, param in enumerate(params)])
    bad = {"lr": -1, "eps": (-1, 1) if name == "Adafactor" else -1, "betas": (0.9, 1.0), "weight_decay": -1}
    bad |= {"momentum": -1, "rho": 1.1, "etas": (1.0, 0.5), "d": 0, "beta2_decay": 0.8, "lr_decay": -1, "alpha": -1}
    bad |= {"momentum_decay": -1, "initial_accumulator_value": -1, "adjust_lr_fn": "other", "nesterov": True}
    refusals = {
        key: outcome(lambda key=key: bool(cls(parameters(torch, [(1, 1)]), **{key: bad[key]})))
        for key in sorted(bad.keys() & optimizer.defaults)
    }
    return signature, repr(optimizer), list(optimizer.defaults), optimizer.state_dict(), refusals


bind = functools.partial
SCENARIOS = {"aliased": aliased}
for name, cases in OPTIONS.items():
    SCENARIOS[f"{name} interface"] = bind(interface, name)
    for options in cases:
        run = bind(rosenbrock, options) if name == "LBFGS" else bind(trajectory, name, options)
        SCENARIOS[f"{name} {json.dumps(options)}"] = run
for name in ELEMENTWISE:
    SCENARIOS[f"{name} functional"] = bind(functional, name)
for name, options in {"Adam": {}, "NAdam": {}, "SGD": {"momentum": 0.9, "dampening": 0.5}}.items():
    SCENARIOS[f"{name} irregular"] = bind(irregular, name, options)
for name, options in {"Adam": {"amsgrad": True}, "Adagrad": {"initial_accumulator_value": 0.5}, "Rprop": {}}.items():
    SCENARIOS[f"{name} complex"] = bind(trajectory, name, options, dtype="complex64", shapes=[(2,)])
for name in ("AdamW", "RAdam"):
    SCENARIOS[f"{name} float64"] = bind(trajectory, name, {}, dtype="float64", shapes=[(2,), (), (0,)])
for name in ("SGD", "RMSprop"):
    SCENARIOS[f"{name} momentum switched"] = bind(momentum_switched, name)
for name, options in {"SGD": {"momentum": 0.9, "lr": 0.1}, "Adam": {"lr": 0.1, "betas": [0.5, 0.75]}}.items():
    SCENARIOS[f"{name} differentiable"] = bind(differentiable, name, options)
for name in ("adam", "adamw", "sgd", "adagrad"):
    SCENARIOS[f"fused {name}"] = lambda torch, name=name: [fused(name, flag, torch) for flag in (False, True)]
SCENARIOS["Adafactor batched"] = bind(trajectory, "Adafactor", {}, shapes=[(2, 2, 2), ()])
