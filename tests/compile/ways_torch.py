"""Ways to use the state of tshim itself: its names, settings, tensors, modules, optimizers and autograd."""

import functools

import tshim
from tests.compile.ways_common import World, box, kind, puts, sets, toggles
from tshim import nn, optim
from tshim.nn import functional as F
from tshim.nn.utils import parametrize
from tshim.overrides import TorchFunctionMode


class Scale(nn.Module):
    def __init__(self, k=1):
        super().__init__()
        self.k = k
        self.weight = nn.Parameter(tshim.ones(2))

    def forward(self, x):
        return x * self.weight * self.k


def _gradient(f, x):
    return tshim.autograd.grad(f(x.requires_grad_()).sum(), x)


def _replaces(register):
    """A change that takes the last hook away and, for 2, registers one."""
    handles = []

    def change(v):
        while handles:
            handles.pop().remove()
        if v == 2:
            handles.append(register())

    return change


def _patched(patch, owner, name, f):
    return f, lambda v: patch.setattr(owner, name, lambda *args, **kwargs: args[owner is nn.ReLU] * v)


def patched_function(patch):
    return _patched(patch, tshim, "neg", lambda x: tshim.neg(x))


def patched_tensor_method(patch):
    return _patched(patch, tshim.Tensor, "neg", lambda x: x.neg())


def patched_tensor_operator(patch):
    return _patched(patch, tshim.Tensor, "__neg__", lambda x: -x)


def patched_functional_under_a_module(patch):
    return _patched(patch, F, "relu", nn.ReLU())


def patched_forward_of_a_library_class(patch):
    return _patched(patch, nn.ReLU, "forward", nn.Sequential(nn.ReLU()))


def patched_class_of_a_module_made_inside(patch):
    return _patched(patch, nn.ReLU, "forward", lambda x: nn.ReLU()(x))


def state_behind_an_added_tensor_method(patch):
    o = box(k=1)
    patch.setattr(tshim.Tensor, "scaled", lambda self: self * o.k, raising=False)
    return lambda x: x.scaled(), sets(o)


def attribute_of_a_captured_tensor():
    t = tshim.ones(2)
    t.k = 1
    return lambda x: x * t.k, sets(t)


def attribute_of_a_tensor_argument():
    o = box(k=1)
    return World(lambda x: x * x.k, sets(o), call=lambda f, x: (setattr(x, "k", o.k), f(x)))


def attribute_put_on_a_tensor_argument():
    o = box(k=1)
    return World(lambda x: setattr(x, "k", x * o.k), sets(o), call=lambda f, x: (f(x), x.k))


def attribute_put_on_a_result():
    o = box(k=1)
    return World(lambda x: (y := x + 1, setattr(y, "k", o.k))[0], sets(o), call=lambda f, x: f(x).k)


def class_attribute_of_a_tensor_subclass():
    c = kind(tshim.Tensor, k=1)
    t = tshim.ones(2).as_subclass(c)
    return lambda x: x * t.k, sets(c)


def tensor_data_replaced():
    t = tshim.ones(1)
    return lambda x: x * t.sum(), sets(t, "data", tshim.ones)


def tensor_replaced_by_a_number():
    o = box(k=tshim.ones(2))
    return lambda x: x * o.k, sets(o, "k", lambda v: v if v == 2 else tshim.full((2,), 3.0))


def tensors_become_one():
    o = box(a=tshim.ones(2), b=tshim.ones(2))
    return lambda x: x * (1 + (o.a is o.b)), sets(o, "b", lambda v: o.a if v == 2 else tshim.ones(2))


def tensor_as_a_dict_key():
    a, b = tshim.ones(2), tshim.ones(2)
    o, d = box(t=a), {a: 1, b: 5}
    return lambda x: x * d[o.t], sets(o, "t", {2: b, 3: a}.get)


def version_of_a_tensor():
    t = tshim.ones(2)
    return lambda x: x * t._version, t.fill_


def gradient_present():
    t = tshim.ones(2, requires_grad=True)
    return lambda x: x + 0 if t.grad is None else x * t.grad, sets(t, "grad", {2: tshim.full((2,), 2.0)}.get)


def requires_grad_written():
    t = tshim.ones(2)
    return lambda x: x * t.requires_grad_(False), lambda v: t.requires_grad_(), lambda: t.requires_grad


def grad_mode_read(stack):
    stack.enter_context(tshim.enable_grad())
    return lambda x: x * (1 + tshim.is_grad_enabled()), lambda v: tshim.set_grad_enabled(v == 3)


def grad_mode_left_off(stack):
    stack.enter_context(tshim.enable_grad())
    return lambda x: (tshim.set_grad_enabled(False), x + 1)[1], _on, tshim.is_grad_enabled


def _on(v):
    tshim.set_grad_enabled(True)


def _inside(context, f):
    o = box(k=1)

    def call(f, x):
        with context(o.k):
            return f(x)

    return World(f, sets(o), call=call)


def inference_mode_read():
    return _inside(lambda k: tshim.inference_mode(k == 2), lambda x: x * (1 + tshim.is_inference_mode_enabled()))


def autocast_around_the_call():
    return _inside(lambda k: tshim.autocast("cpu", enabled=k == 2), lambda x: x[None] @ x[:, None])


def default_device_read():
    return _inside(lambda k: tshim.device("meta" if k == 2 else "cpu"), lambda x: (x + 1, tshim.ones(1).device.type))


def function_mode_around_the_call():
    class Times(TorchFunctionMode):
        def __init__(self, k):
            super().__init__()
            self.k = k

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            return result * self.k if function is tshim.neg else result

    return _inside(Times, lambda x: tshim.neg(x))


def default_dtype_read(stack):
    stack.callback(tshim.set_default_dtype, tshim.get_default_dtype())
    return lambda x: x * tshim.ones(2), lambda v: tshim.set_default_dtype(tshim.float64 if v == 2 else tshim.float32)


def default_dtype_left_changed(stack):
    stack.callback(tshim.set_default_dtype, tshim.get_default_dtype())
    f = lambda x: (x + 1, tshim.set_default_dtype(tshim.float64))  # noqa: E731
    return f, lambda v: tshim.set_default_dtype(tshim.float32), lambda: str(tshim.get_default_dtype())


def determinism_read(stack):
    stack.callback(tshim.use_deterministic_algorithms, tshim.are_deterministic_algorithms_enabled())
    change = lambda v: tshim.use_deterministic_algorithms(v == 2)  # noqa: E731
    return lambda x: x * (1 + tshim.are_deterministic_algorithms_enabled()), change


def matmul_precision_left_changed(stack):
    put, get = tshim.set_float32_matmul_precision, tshim.get_float32_matmul_precision
    stack.callback(put, get())
    return lambda x: (x + 1, put("highest")), lambda v: put("high"), get


def backend_flag_read(patch):
    patch.setattr(tshim.backends.cudnn, "benchmark", False)
    return lambda x: x * (1 + tshim.backends.cudnn.benchmark), sets(tshim.backends.cudnn, "benchmark", lambda v: v == 2)


def anomaly_mode_read():
    return _inside(lambda k: tshim.autograd.set_detect_anomaly(k == 2), lambda x: x * (1 + tshim.is_anomaly_enabled()))


def seed_read():
    return lambda x: x * tshim.initial_seed(), tshim.manual_seed


def seed_written():
    return lambda x: (tshim.manual_seed(7), x + 1)[1], tshim.manual_seed, tshim.initial_seed


def option_of_a_library_module():
    m = nn.LeakyReLU(1.0)
    return lambda x: m(-x), sets(m, "negative_slope", float)


def training_flag():
    m = kind(nn.Module, forward=lambda self, x: x * (1 + self.training))()
    return nn.Sequential(m), lambda v: m.train(v == 3)


def mode_left_changed():
    m = Scale()
    return lambda x: m.eval()(x), lambda v: m.train(), lambda: m.training


def forward_put_on_an_instance():
    m = Scale()
    return nn.Sequential(m), toggles(m, "forward", lambda x: x * 5)


def submodule_replaced():
    m = nn.Sequential(Scale())
    return m, puts(m, 0, Scale)


def submodule_appended():
    m = nn.Sequential(Scale())
    return m, lambda v: m.append(Scale(2)) if v == 2 else len(m) > 1 and m.pop(1)


def module_dict_entry():
    m = nn.ModuleDict({"k": Scale()})
    return lambda x: m["k"](x), puts(m, "k", Scale)


def parameter_replaced():
    m = Scale()
    return m, sets(m, "weight", lambda v: nn.Parameter(tshim.full((2,), float(v))))


def parameter_frozen():
    m = Scale()
    return m, lambda v: m.requires_grad_(v == 3)


def module_converted():
    m = Scale()
    return m, lambda v: m.to(tshim.float64 if v == 2 else tshim.float32)


def buffer_registered_inside():
    m = nn.Module()

    def f(x):
        m.register_buffer("total", getattr(m, "total", 0) + x)

    return f, lambda v: delattr(m, "total"), lambda: dict(m.named_buffers())


def forward_hook_added():
    m = Scale()
    return m, _replaces(lambda: m.register_forward_hook(lambda m, args, y: y * 2))


def state_read_by_a_pre_hook():
    m, o = Scale(), box(k=1)
    m.register_forward_pre_hook(lambda m, args: args[0] * o.k)
    return m, sets(o)


def hook_that_keeps_activations():
    m, kept = Scale(), {}
    m.register_forward_hook(lambda m, args, y: kept.update(y=y))
    return m, lambda v: kept.clear(), lambda: kept


def hook_for_all_modules(stack):
    m = Scale()
    change = _replaces(lambda: nn.modules.module.register_module_forward_hook(lambda m, args, y: y * 2))
    stack.callback(change, 3)
    return lambda x: m(x), change


def backward_hook_that_counts():
    m, log = Scale(), []
    m.register_full_backward_hook(lambda m, inputs, outputs: log.append(outputs[0]))
    return World(m, observe=lambda: log, call=_gradient)


def gradient_hook_registered_inside():
    o = box(k=1)

    def f(x):
        y = x * 2
        y.register_hook(lambda g: g * o.k)
        return y + 1

    return World(f, sets(o), call=_gradient)


def gradient_hook_added_to_a_parameter():
    m = Scale()
    change = _replaces(lambda: m.weight.register_hook(lambda g: g * 2))
    return lambda x: tshim.autograd.grad(m(x).sum(), m.weight), change


def parametrization_added():
    m = Scale()

    def change(v):
        if parametrize.is_parametrized(m):
            parametrize.remove_parametrizations(m, "weight", leave_parametrized=False)
        if v == 2:
            parametrize.register_parametrization(m, "weight", Scale(2))

    return m, change


def _training(lr=0.5, **options):
    m = Scale()
    optimizer = optim.SGD(m.parameters(), lr=lr, **options)

    def step(x):
        optimizer.zero_grad()
        m(x).sum().backward()
        optimizer.step()
        return m.weight.detach().clone()

    return optimizer, step


def _rate(lr, to):
    optimizer, step = _training(lr)
    weight = optimizer.param_groups[0]["params"][0]
    return World(step, puts(optimizer.param_groups[0], "lr", to), lambda: (weight, optimizer.param_groups[0]["lr"]))


def float_learning_rate():
    return _rate(1.0, float)


def int_learning_rate():
    return _rate(1, int)


def learning_rate_read_back():
    optimizer, step = _training()
    group = optimizer.param_groups[0]
    return lambda x: (step(x), group["lr"], type(group["lr"]).__name__), puts(group, "lr", float)


def momentum_turned_on():
    optimizer, step = _training()
    return step, puts(optimizer.param_groups[0], "momentum", {2: 0.5, 3: 0.0}.get)


def optimizer_state_cleared():
    optimizer, step = _training(momentum=0.5)
    return step, lambda v: optimizer.state.clear(), lambda: optimizer.state_dict()["state"]


def optimizer_hook_that_counts():
    (optimizer, step), log = _training(), []
    return step, _replaces(lambda: optimizer.register_step_post_hook(lambda *_: log.append(1))), lambda: log


def scheduler_stepped_outside():
    optimizer, step = _training(1)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    return step, lambda v: scheduler.step(), scheduler.get_last_lr


def scheduler_stepped_inside():
    optimizer, step = _training()
    scheduler = optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    return World(lambda x: (step(x), scheduler.step()), observe=lambda: (scheduler.last_epoch, scheduler.get_last_lr()))


def _function(backward):
    def forward(ctx, x):
        return x * 2

    made = kind(tshim.autograd.Function, forward=staticmethod(forward), backward=staticmethod(backward))
    return lambda x: made.apply(x)


def backward_reads_state():
    o = box(k=1)
    return World(_function(lambda ctx, g: g * o.k), sets(o), call=_gradient)


def backward_inside_reads_state():
    o = box(k=1)
    f = functools.partial(_gradient, _function(lambda ctx, g: g * o.k))
    return World(f, sets(o), call=lambda f, x: f(x.requires_grad_()))


def _changed_before_backward(make):
    o = box(k=1, later=1)

    def call(f, x):
        o.k = 1
        y = f(x.requires_grad_())
        o.k = o.later
        return tshim.autograd.grad(y.sum(), x)

    return World(make(o), sets(o, "later"), call=call)


def state_changed_between_forward_and_backward():
    return _changed_before_backward(lambda o: _function(lambda ctx, g: g * o.k))


def backward_keeps_its_gradient():
    log = []
    return World(_function(lambda ctx, g: (log.append(g * 3), g)[1]), observe=lambda: log, call=_gradient)


def state_read_in_a_branch_of_cond():
    o = box(k=1)
    return lambda x: tshim.cond(x.sum() > 0, lambda x: x * o.k, lambda x: -x, (x,)), sets(o)


def state_read_under_vmap():
    o = box(k=1)
    return tshim.vmap(lambda x: x * o.k), sets(o)


def state_read_by_a_compiled_callee():
    o = box(k=1)
    inner = tshim.compile(lambda x: x * o.k)
    return lambda x: inner(x) + 1, sets(o)
