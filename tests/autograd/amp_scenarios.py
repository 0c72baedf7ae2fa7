"""Loss scaling, the older spellings of amp, and recurrent layers under autocast."""

import pickle

from tests.recordings import outcome


def _setup(torch, **options):
    weight = torch.tensor([1.0, -2.0], requires_grad=True)
    return weight, torch.optim.SGD([weight], lr=0.25), torch.amp.GradScaler("cpu", **options)


def scaled_training(torch):
    weight, optimizer, scaler = _setup(torch, init_scale=1000.0, growth_factor=3.0, growth_interval=2)
    seen = []
    for step, factor in enumerate([1, 1, float("inf"), 1, float("nan"), 1, 1, 1e38, 1]):
        optimizer.zero_grad()
        scaler.scale((weight * weight).sum() * factor).backward()
        if step % 2:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        seen.append((weight.detach().clone(), weight.grad, scaler.state_dict()))
    restored = torch.amp.GradScaler("cpu")
    restored.load_state_dict(scaler.state_dict())
    scaler.update(8.0)
    copy = pickle.loads(pickle.dumps(scaler))
    return seen, restored.state_dict(), copy.state_dict(), copy.scale([weight, (weight,)])


def scaler_misuse(torch):
    weight, optimizer, scaler = _setup(torch)
    found = [outcome(scaler.step, optimizer), outcome(scaler.update), outcome(scaler.scale, 3)]
    loss = scaler.scale(weight.sum())
    found += [outcome(scaler.update)]
    loss.backward()
    found += [outcome(scaler.step, optimizer, closure=None)]
    for method in (scaler.unscale_, scaler.unscale_, scaler.step, scaler.step, scaler.unscale_):
        found.append(outcome(method, optimizer))
    half = torch.ones(2, dtype=torch.float16, requires_grad=True)
    half.grad = torch.ones_like(half)
    found += [outcome(scaler.unscale_, torch.optim.SGD([half])), outcome(scaler.load_state_dict, {})]
    off = torch.amp.GradScaler("cpu", enabled=False)
    found += [off.scale(weight) is weight, off.get_scale(), off.state_dict(), off.step(optimizer), weight]
    return found, outcome(torch.amp.GradScaler, "cpu", growth_factor=1.0)


def scaling_operators(torch):
    flat, flag = torch.arange(4.0), torch.zeros(1)
    grads = [flat[:2], flat[2:], torch.tensor([3.0], dtype=torch.bfloat16), torch.tensor(0.1, dtype=torch.float64)]
    torch._amp_foreach_non_finite_check_and_unscale_(grads, flag, torch.tensor([0.3]))
    scale, streak = torch.tensor(3e38), torch.tensor(0, dtype=torch.int32)
    torch._amp_update_scale_(scale, streak, flag, 2.0, 0.5, 1)
    return grads, flag, scale, streak, outcome(torch._amp_update_scale_, scale, streak.long(), flag, 2.0, 0.5, 1)


def older_spellings(torch):
    x = torch.ones(2, 2)
    with torch.cpu.amp.autocast():
        inside = (x @ x).dtype, torch.is_autocast_cpu_enabled(), torch.get_autocast_cpu_dtype()
    with torch.cuda.amp.autocast():
        other = (x @ x).dtype, torch.get_autocast_gpu_dtype()
    scaler, off = torch.cpu.amp.GradScaler(4.0), torch.cuda.amp.GradScaler(enabled=False)
    return inside, other, scaler.scale(x), off.is_enabled(), isinstance(off, torch.GradScaler)


def _tensors(result):
    return [tensor for item in result for tensor in _tensors(item)] if isinstance(result, tuple) else [result]


def recurrent_layers_under_autocast(torch):
    torch.manual_seed(0)
    found, x = {}, torch.randn(2, 1, 2)
    layers = {name: getattr(torch.nn, name)(2, 2) for name in ("RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell")}
    for name, layer in (layers | {"projected": torch.nn.LSTM(2, 2, proj_size=1)}).items():
        for given in (x, x.bfloat16()):
            with torch.autocast("cpu"):
                result = layer(given[0] if "Cell" in name else given)
            outputs = _tensors(result)
            (grad,) = torch.autograd.grad(outputs[0].sum(), next(layer.parameters()))
            # The products are rounded to 16 bits, even where a result is not.
            found[f"{name} {given.dtype}"] = [(each.dtype, each.bfloat16()) for each in (*outputs, grad)]
    return found


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        scaled_training,
        scaler_misuse,
        scaling_operators,
        older_spellings,
        recurrent_layers_under_autocast,
    )
}
