"""The less public names that libraries import, each with its behaviour."""

import collections
import copy
import gc
import importlib
import io

from tests.recordings import outcome


def part(torch, path):
    return importlib.import_module(f"{torch.__name__}.{path}")


def queries_about_transforms(torch):
    functorch, forward_ad, seen, outside = part(torch, "_C._functorch"), torch.autograd.forward_ad, [], torch.ones(2)

    def note(x):
        stack = [(each.key().name, each.level()) for each in functorch.get_interpreter_stack() or ()]
        wrapped = [functorch.is_functorch_wrapped_tensor(each) for each in (x, outside)]
        active = torch._C._are_functorch_transforms_active()
        seen.append([active, stack, wrapped, functorch.is_batchedtensor(x), forward_ad._current_level])
        if functorch.is_batchedtensor(x):
            seen.append(functorch.get_unwrapped(x).clone())
        return x.sum()

    x = torch.arange(4.0).view(2, 2)
    torch.vmap(note)(x)
    torch.func.grad(note)(x)
    torch.func.jvp(note, (x,), (x,))
    torch.func.grad(lambda x: torch.vmap(note)(x).sum())(x)
    outcome(torch.vmap(lambda x: 1 / 0), x)
    with forward_ad.dual_level():
        note(x)
    note(x)
    return seen


def replacing_a_step_of_vmap(torch):
    module = part(torch, "_functorch.vmap")
    original = module._create_batched_inputs

    def doubled(dims, leaves, level, structure):
        samples = [module._add_batch_dim(2 * leaf, dim, level) for leaf, dim in zip(leaves, dims, strict=True)]
        return module.tree_unflatten(samples, structure)

    module._create_batched_inputs = doubled
    try:
        return torch.vmap(torch.sum, 1)(torch.arange(6.0).view(2, 3))
    finally:
        module._create_batched_inputs = original


def functional_modules(torch):
    making = part(torch, "_functorch.make_functional")
    torch.manual_seed(0)
    models = [torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)).eval() for _ in range(2)]
    x = torch.randn(3, 2)
    call, params = making.make_functional(models[0][0])
    call(params, x).sum().backward()
    whole, weights, buffers = making.make_functional_with_buffers(models[0], disable_autograd_tracking=True)
    each, *stacked = making.combine_state_for_ensemble(models)
    return (
        ([param.grad for param in params], models[0][0].weight.grad, call.param_names),
        (whole(weights, buffers, x), weights[0].requires_grad, torch.vmap(each, (0, 0, None))(*stacked, x)),
        outcome(making.make_functional, models[0]),
    )


def parts_of_a_repr(torch):
    text, x = torch._tensor_str, torch.tensor([[1 / 3, 2], [3, 4]], dtype=torch.float64)
    with text.printoptions(precision=1, sci_mode=True):
        inside = repr(x), text.get_printoptions()
    return (
        (inside, repr(x), text._tensor_str(x, 3), text._tensor_str(x[:0], 0)),
        [text._add_suffixes("Index([0]", ["a=1", "b=2"], 6, force_newline=flag) for flag in (False, True)],
        (text._str_intern(x, tensor_contents="hidden"), x.__repr__(tensor_contents="hidden")),
    )


def weak_keys(torch):
    weak, a, b = part(torch, "utils.weak"), torch.ones(2), torch.ones(2)
    table, reference = weak.WeakIdKeyDictionary({a: [1]}), weak.TensorWeakRef(b)
    table[b] = [2]
    deep = copy.deepcopy(table)
    before = len(table), table[b], table.get(torch.ones(2)), 1 in table, deep == table, deep[a] is table[a]
    same = weak.WeakIdRef(a) == weak.WeakIdRef(a), weak.WeakIdRef(a) == weak.WeakIdRef(b), reference() is b
    del b
    gc.collect()
    return before, same, list(table.values()), len(deep), reference(), table.pop(a), len(table)


def measurements(torch):
    benchmark, calls = part(torch, "utils.benchmark"), []

    def made(times, row, column, threads=1):
        task = benchmark.TaskSpec("f()", "pass", "", "sums", row, column, None, threads)
        return benchmark.Measurement(10, times, task)

    results = [made([1e-3, 1.01e-3, 1.02e-3, 1.04e-3], "small", "a"), made([0.02], "large", "a")]
    results += [made([3e-3], "small", "bb"), made([2e-3], "small", "bb", 2)]
    first, timed = results[0], benchmark.Timer("calls.append(torch.pi)", globals={"calls": calls}).timeit(5)
    return (
        (first.median, first.mean, first.iqr, first.significant_figures, first.title, repr(first).splitlines()[1:]),
        [line.replace("-", "").split() for line in str(benchmark.Compare(results)).splitlines()],
        (len(calls), timed.number_per_run, len(timed.raw_times), timed.stmt),
    )


def gathering_and_device_states(torch):
    parallel, checkpoint = part(torch, "nn.parallel.scatter_gather"), part(torch, "utils.checkpoint")
    pair = collections.namedtuple("Pair", "a b")(1, {"k": [2]})
    return (
        (parallel.scatter(pair, [0, 1]), parallel.scatter_kwargs((), {"k": 1}, [0, 1])),
        (parallel.gather([None, None], "cpu"), checkpoint.get_device_states(torch.ones(1), [1])),
        (sorted(torch.distributions.constraints.__all__), part(torch, "utils.deterministic").fill_uninitialized_memory),
        (torch.torch is torch, part(torch, "utils.collect_env").SystemEnv._fields),
    )


def ranges_as_operators(torch):
    operators = torch.ops.profiler
    with torch.autograd.profiler.profile() as profile:
        operators._record_function_exit._RecordFunction(operators._record_function_enter_new("new range", None))
        operators._record_function_exit(operators._record_function_enter("old range"))
    return sorted(event.name for event in profile.function_events if event.name.endswith(" range"))


def block_masks(torch):
    flex = part(torch, "nn.attention.flex_attention")
    mask = flex.create_block_mask(lambda b, h, q, k: q + 4 * b >= k, 2, None, 10, 12, "cpu", 4)
    rebuilt = flex.BlockMask.from_kv_blocks(mask.kv_num_blocks, mask.kv_indices, BLOCK_SIZE=4)
    pieces = [mask, mask[-1], mask[:, :, 1], mask[torch.tensor([1]), 0, 1:], rebuilt, mask.to("cpu")]
    row, x = mask[:, :, 2], torch.arange(48.0).view(2, 1, 12, 2).sin()
    row.seq_lengths = 1, 12
    row.mask_mod = lambda b, h, q, k: mask.mask_mod(b, h, q + 8, k)
    return (
        [(each.shape, each.to_dense(), each.sparsity(), each.q_indices, each.full_q_num_blocks) for each in pieces],
        (mask.kv_num_blocks, mask.kv_indices, mask.full_kv_indices, mask.to_string()),
        flex.flex_attention(x[:, :, :1], x, x, block_mask=row),
    )


def small_helpers(torch):
    common, x = part(torch, "_prims_common"), torch.ones(2, 3, 4, 5)
    formats = [common.suggest_memory_format(each) for each in (x, x.to(memory_format=torch.channels_last), x[0])]
    bytes_ = torch.full((2, 2), 100, dtype=torch.int8)
    wide = part(torch, "_higher_order_ops.out_dtype").out_dtype(torch.ops.aten.mm.default, torch.int32, bytes_, bytes_)
    layer, pytree = torch.nn.Linear(1, 1), torch.utils._pytree
    super(torch.nn.Module, layer).__setattr__("unlisted", torch.nn.ReLU())
    weight, swap = layer.weight, part(torch, "nn.utils._named_member_accessor").swap_tensor
    with part(torch, "utils._python_dispatch").BaseTorchDispatchMode():
        inside = torch._C._len_torch_dispatch_stack()
    return (
        (formats, [common.make_contiguous_strides_for((2, 3, 4), flag) for flag in (True, False)], wide),
        (swap(layer, "weight", x) is weight, layer.weight is x, torch._C._is_alias_of(x, x[0])),
        (torch._C._is_alias_of(x, x + 1), torch._C._is_torch_function_mode_enabled(), inside),
        (pytree._list_unflatten(*pytree._list_flatten([1, 2])), torch._guards.active_fake_mode(), list(layer._modules)),
        (isinstance(torch.ops.aten.mm.default, torch._ops.OpOverload), sorted(torch.Tag.__members__)),
        torch.ops._c10d_functional.wait_tensor(x[0, 0, 0]),
    )


def decomposed_quantization(torch):
    part(torch, "ao.quantization.fx._decomposed")
    operators, x, limits = torch.ops.quantized_decomposed, torch.arange(8.0).view(2, 4).sin(), (-128, 127, torch.int8)
    scales, zeros = operators.choose_qparams_per_token_asymmetric(x, torch.int8)
    by_row = operators.quantize_per_token(x, scales, zeros, *limits)
    grouped = torch.tensor([[0.1, 0.2], [0.3, 0.01]]), torch.tensor([[1, 0], [-2, 3]]), *limits, 2
    by_group = operators.quantize_per_channel_group(x, *grouped)
    return (
        (scales.float(), zeros, by_row, operators.dequantize_per_token(by_row, scales, zeros, *limits, torch.float32)),
        (by_group, operators.dequantize_per_channel_group(by_group, *grouped, torch.float32)),
        outcome(operators.quantize_per_token, x, scales[0], zeros, *limits),
    )


def what_subclasses_rely_on(torch):
    class Boxed(torch.Tensor):
        def __new__(cls, inner):
            return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

        def __init__(self, inner):
            self.inner = inner

        def __setstate__(self, state):
            torch._utils._set_obj_state(self, state)

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return func(*(each.inner.float() if isinstance(each, cls) else each for each in args), **kwargs or {})

    Boxed.__qualname__, globals()["Boxed"] = "Boxed", Boxed
    boxed, file, weight = Boxed(torch.eye(2, dtype=torch.int64)), io.BytesIO(), torch.ones(2, requires_grad=True)
    torch.save(boxed, file)
    with torch.serialization.safe_globals([Boxed]):
        loaded = torch.load(io.BytesIO(file.getvalue()))
    traced = torch.jit.trace(lambda x: weight * (2 if x is weight else 3), weight, check_trace=False)
    return (
        (boxed @ torch.ones(2, 2), loaded.inner, outcome(torch.load, io.BytesIO(file.getvalue()))),
        traced(torch.arange(2.0)),
    )


SCENARIOS = {
    function.__name__: function
    for function in (
        *(queries_about_transforms, replacing_a_step_of_vmap, functional_modules, parts_of_a_repr, weak_keys),
        *(measurements, gathering_and_device_states, ranges_as_operators, block_masks, small_helpers),
        *(decomposed_quantization, what_subclasses_rely_on),
    )
}
