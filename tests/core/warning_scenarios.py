"""The warnings that point at a likely mistake: whether each line gives one, and of which class."""

import functools
import warnings

import numpy as np

from tests.recordings import outcome

# Each runs after `_SETUP`.
LINES = """
(w * 2).grad
(y := w * 2, y.retain_grad(), y.grad)
w.grad
x[x.to(torch.uint8)]
x[x > 0]
torch.where(x.to(torch.uint8), x, x)
torch.tensor(x)
x.new_tensor(x)
torch.as_tensor(x)
torch.tensor([1.0, 2.0])
torch.from_numpy(np.frombuffer(b"abcd", np.uint8))
torch.frombuffer(b"abcd", dtype=torch.uint8)
float(w.sum())
int(w.sum())
w.sum().item()
f"{w.sum():.2f}"
torch.tensor([w.sum()])
w.sum().backward(create_graph=True)
torch.autograd.grad(w.sum(), w, create_graph=True)
x.to(torch.complex64).float()
x.clone().copy_(x.to(torch.complex64))
torch.ones(2, 2, 2).T
torch.ones(2, 2)[[[0], [1]]]
torch.ones(2, 2)[[0, slice(None)]]
torch.ones(2, 2)[[0, 1]]
torch.ones(1).std()
torch.ones(1).var()
torch.add(x, x, out=torch.ones(5))
torch.add(x, x, out=torch.ones(0))
torch.meshgrid(x, x)
torch.meshgrid(x, x, indexing="ij")
torch.range(0, 2)
torch.cross(torch.ones(3, 2), torch.ones(3, 2))
x.expand(2, 2).index_put_((torch.tensor([0]),), torch.tensor(0.0))
x.expand(2, 2).masked_fill_(x > 0, 0)
x.clone().resize(2, 1)
torch.autograd.Variable(x, volatile=True)
torch.stft(torch.ones(16), 4, return_complex=True)
torch.stft(torch.ones(16), 4, window=torch.ones(4), return_complex=False)
torch.istft(torch.ones(3, 5, dtype=torch.complex64), 4, window=torch.ones(4), length=6)
torch.istft(torch.ones(3, 5, dtype=torch.complex64), 4, window=torch.ones(4), length=7)
torch.istft(torch.ones(3, 5, dtype=torch.complex64), 4, window=torch.ones(4), length=8, center=False)
torch.istft(torch.ones(3, 5, dtype=torch.complex64), 4, window=torch.ones(4), length=9, center=False)
torch.istft(torch.ones(3, 5, dtype=torch.complex64), 4, 5, window=torch.ones(4), length=99)
torch.cov(torch.ones(2, 1))
torch.cholesky(torch.eye(2))
torch.qr(torch.eye(2))
torch.triangular_solve(torch.eye(2), torch.eye(2))
F.mse_loss(x[:, None], x)
F.l1_loss(x[:, None], x)
F.smooth_l1_loss(x[:, None], x)
F.huber_loss(x[:, None], x)
F.mse_loss(x, x, size_average=False)
F.kl_div(x, x)
F.kl_div(x, x, reduction="batchmean")
F.softmax(x)
nn.LogSoftmax()(x)
F.dropout2d(torch.ones(2, 2))
F.upsample(torch.ones(1, 1, 2), scale_factor=2)
F.grid_sample(torch.ones(1, 1, 2, 2), torch.zeros(1, 1, 1, 2))
F.affine_grid(torch.ones(1, 2, 3), (1, 1, 2, 2))
nn.LSTM(2, 2, dropout=0.5)
nn.Linear(0, 2)
nn.NLLLoss2d()
nn.init.xavier_uniform(torch.ones(2, 2))
nn.init.trunc_normal_(torch.ones(2), mean=9)
nn.MultiheadAttention(2, 1)(*[torch.ones(1, 2)] * 3, key_padding_mask=torch.zeros(1), attn_mask=torch.zeros(1, 1) > 0)
nn.utils.clip_grad_norm_(iter([]), 1)
nn.utils.clip_grad_norm([w], 1)
nn.utils.weight_norm(nn.Linear(2, 2))
nn.Linear(2, 2, device="meta").load_state_dict(nn.Linear(2, 2).state_dict())
nn.Linear(2, 2).state_dict({})
(layer := nn.Linear(2, 2), layer.register_full_backward_hook(lambda *_: None), layer(x).sum().backward())
(layer := nn.Linear(2, 2), layer.register_backward_hook(lambda *_: None), layer(w).sum().backward())
optim.SGD([w, w], 0.1)
optim.lr_scheduler.StepLR(optim.SGD([w], 0.1), 1).step()
(sgd := optim.SGD([w], 0.1), plan := optim.lr_scheduler.StepLR(sgd, 1), sgd.step(), plan.step(3))
(sgd := optim.SGD([w], 0.1), plan := optim.lr_scheduler.StepLR(sgd, 1), sgd.step(), plan.step())
optim.lr_scheduler.StepLR(optim.SGD([w], 0.1), 1).get_lr()
checkpoint(torch.sin, w)
checkpoint(torch.sin, x, use_reentrant=True)
torch.autocast("cpu", dtype=torch.float64)
torch.cpu.amp.autocast()
torch.autograd.detect_anomaly()
torch.autograd.gradcheck(torch.sin, w, raise_exception=False)
torch.utils.data.DataLoader([1], num_workers=500)
torch.utils.data.random_split([1, 2], [0.9, 0.05, 0.05])
torch.no_grad()(type("Model", (), {}))
torch.distributions.Normal(0.0, 1.0).sample_n(2)
""".strip().splitlines()
_SETUP = """
nn, F, optim, checkpoint = torch.nn, torch.nn.functional, torch.optim, torch.utils.checkpoint.checkpoint
x, w = torch.ones(2), torch.ones(2, requires_grad=True)
"""


def classes_of_warnings(line, torch):
    names = {"torch": torch, "np": np}
    for name in ("checkpoint", "data"):
        __import__(f"{torch.nn.__name__.partition('.')[0]}.utils.{name}")
    exec(_SETUP, names)
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            failure = outcome(exec, line, names)
    finally:
        torch.set_warn_always(False)
    return failure, sorted({each.category.__name__ for each in seen})


SCENARIOS = {line: functools.partial(classes_of_warnings, line) for line in LINES}
