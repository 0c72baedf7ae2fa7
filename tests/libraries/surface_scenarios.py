"""What scripts touch in passing, on a machine with no accelerator."""

import importlib

from tests.recordings import outcome


def no_accelerator(torch):
    cuda = torch.cuda
    cuda.manual_seed(1), cuda.manual_seed_all(1), cuda.empty_cache(), cuda.set_device(-1), cuda.set_rng_state_all([])
    backends = cuda, torch.accelerator, torch.xpu, torch.backends.mps, torch.backends.cudnn, torch.cpu
    return (
        [backend.is_available() for backend in backends],
        [cuda.device_count(), cuda.max_memory_allocated(), cuda.memory_stats(), cuda.get_rng_state_all()],
        [torch.accelerator.current_accelerator(), torch.version.cuda, torch.backends.cudnn.version()],
        [outcome(call) for call in (cuda.synchronize, cuda.current_device, torch.accelerator.synchronize)],
        torch.get_device_module() is torch.cpu,
    )


def switches(torch):
    backends, seen = torch.backends, []
    with backends.cudnn.flags(enabled=False, deterministic=True):
        seen += [backends.cudnn.enabled, backends.cudnn.deterministic]
    with backends.cuda.sdp_kernel(enable_flash=False):
        seen += [backends.cuda.flash_sdp_enabled(), backends.cuda.math_sdp_enabled()]
    for mode in ("warn", 2, "default"):
        torch.set_deterministic_debug_mode(mode)
        seen += [torch.get_deterministic_debug_mode(), torch.are_deterministic_algorithms_enabled()]
    for allowed in (True, False):
        backends.cuda.matmul.allow_tf32 = allowed
        seen.append(torch.get_float32_matmul_precision())
    return seen, backends.cudnn.enabled, backends.cudnn.deterministic, backends.cuda.flash_sdp_enabled()


def small_functions(torch):
    x = torch.arange(6).view(2, 3)
    x.t()[1:].apply_(lambda value: value * 10)
    return (
        x.map_(torch.tensor([1, 2, 3]), lambda a, b: a - b),
        outcome(torch.ones(1, requires_grad=True).apply_, abs),
        [torch.typename(each) for each in (x, 3, torch.nn.Linear, torch.nn.ReLU(), len)],
        [outcome(torch._assert, False, ""), outcome(torch._check, False), outcome(torch._check, 1)],
        [repr(torch.sym_max(2, 1.0)), repr(torch.sym_min(2, 3)), x.is_distributed(), torch.get_device(x)],
        [torch._C._nn._parse_to("cpu", torch.half), torch.qint8, torch.float4_e2m1fn_x2.itemsize],
    )


def profiler_schedules(torch):
    options = [{}, {"repeat": 1, "skip_first": 2}, {"skip_first": 1, "skip_first_wait": 1, "repeat": 2}]
    schedules = [torch.profiler.schedule(wait=2, warmup=1, active=2, **each) for each in options]
    return [[schedule(step).value for step in range(13)] for schedule in schedules]


def one_process_parallelism(torch):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2, momentum=0.5))
    weight = model[1].weight
    model = torch.nn.DataParallel(torch.nn.SyncBatchNorm.convert_sync_batchnorm(model))
    return model(torch.randn(3, 2)), model.state_dict(), repr(model), model.module[1].weight is weight


def flex_attention(torch):
    flex = importlib.import_module(f"{torch.__name__}.nn.attention.flex_attention")
    torch.manual_seed(0)
    query, key, value, slopes = torch.randn(1, 2, 3, 4), torch.randn(1, 1, 3, 4), torch.randn(1, 1, 3, 4), torch.rand(2)
    earlier = flex.and_masks(lambda b, h, q, k: q > k, flex.noop_mask)
    mask = flex.create_block_mask(earlier, None, None, 3, 3, device="cpu")
    output, more = flex.flex_attention(
        *(query, key, value, lambda score, b, h, q, k: score + slopes[h] * (k - q), mask),
        enable_gqa=True,
        return_aux=flex.AuxRequest(lse=True),
    )
    return output, tuple(more), mask.shape, flex.create_mask(earlier, None, 2, 2, 3, device="cpu")


def flop_counts(torch):
    nn, counting = torch.nn, importlib.import_module(f"{torch.__name__}.utils.flop_counter")
    head = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 2, bias=False))
    model = nn.Sequential(nn.Conv1d(4, 6, 3, groups=2), nn.ConvTranspose1d(6, 2, 2), head).to("meta")
    with counting.FlopCounterMode(display=False) as counter:
        x = model(torch.empty(3, 4, 5, device="meta"))
        (x @ x)[0].mm(x[0])
    return counter.get_total_flops(), counter.get_flop_counts()


_ALL = (
    no_accelerator,
    switches,
    small_functions,
    profiler_schedules,
    one_process_parallelism,
    flex_attention,
    flop_counts,
)
SCENARIOS = {scenario.__name__: scenario for scenario in _ALL}
