"""The names that packages of the census use, each as they use it."""

import copy
import dataclasses
import functools
import importlib
import inspect
import math
import pickle
import warnings
from collections import OrderedDict

from tests.recordings import outcome


def part(torch, path):
    return importlib.import_module(f"{torch.__name__}.{path}")


def nested_model(torch):
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 6)))


def wrapped_exception(torch):
    found = []
    for error in (KeyError("lost"), ValueError("bad")):
        try:
            raise error
        except Exception:
            wrapper = pickle.loads(pickle.dumps(torch._utils.ExceptionWrapper(where="in a test")))
        try:
            wrapper.reraise()
        except Exception as again:
            lines = str(again).splitlines()
            found.append((type(again).__name__, lines[0], lines[-1]))
    return found


def flat_tensors(torch):
    tensors = [torch.ones(2, 2), torch.arange(3.0)]
    flat = torch._utils._flatten_dense_tensors(tensors)
    views = torch._utils._unflatten_dense_tensors(flat, tensors)
    flat += 1
    return flat, views, tensors


def device_indices(torch):
    index = torch._utils._get_device_index
    return [outcome(index, each) for each in (2, "cuda:1", torch.device("cuda", 3), "cuda", "cpu", None)], index(
        "cpu", allow_cpu=True
    )


def a_loader_built_from_the_parts(torch):
    data = torch.utils.data

    class Doubling(data.dataloader._BaseDataLoaderIter):
        def _next_data(self):
            return [2 * index for index in self._next_index()]

    loader = data.DataLoader(range(5), batch_size=2)
    batches = Doubling(loader)
    first = list(batches)
    batches._reset(loader)
    pipes = part(torch, "utils.data.datapipes.datapipe")
    stream = pipes._IterDataPipeSerializationWrapper(data.datapipes.iter.IterableWrapper([1, 2, 3]))
    strings = part(torch, "utils.data._utils.collate").np_str_obj_array_pattern
    return (
        (first, next(batches), batches._num_yielded, batches._timeout, batches._persistent_workers),
        (list(stream), list(stream), len(stream)),
        [bool(strings.search(code)) for code in ("<U3", "|O", "|S1", "<f4", "|u1")],
    )


def checkpoint_wrappers(torch):
    wrappers, found = part(torch, "distributed.algorithms._checkpoint.checkpoint_wrapper"), []
    reentrant = functools.partial(wrappers.checkpoint_wrapper, checkpoint_impl=wrappers.CheckpointImpl.REENTRANT)
    composable = part(torch, "distributed._composable").checkpoint
    for wrap in (wrappers.checkpoint_wrapper, reentrant, wrappers.offload_wrapper, composable):
        model, calls = nested_model(torch), []
        model[1][0].register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        saved = copy.deepcopy(model.state_dict())
        model[1] = wrap(model[1])
        model[1](input=model[0](torch.ones(1, 2))).sum().backward()
        names = [name for name, _ in model[1].named_parameters()]
        loaded = repr(model.load_state_dict(saved))
        found.append((list(model.state_dict()), names, loaded, len(calls), model[0].weight.grad, model[1][2].bias.grad))
    return found


def wrapping_policies(torch):
    wrappers = part(torch, "distributed.algorithms._checkpoint.checkpoint_wrapper")
    wrap, nn, found = part(torch, "distributed.fsdp.wrap"), torch.nn, []
    linear = functools.partial(wrap.transformer_auto_wrap_policy, transformer_layer_cls={nn.Linear})
    tanh = functools.partial(wrap.lambda_auto_wrap_policy, lambda_fn=lambda module: isinstance(module, nn.Tanh))
    for options in (
        {},
        {"check_fn": lambda module: isinstance(module, nn.Sequential)},
        {"auto_wrap_policy": linear},
        {"auto_wrap_policy": functools.partial(wrap._or_policy, policies=[linear, tanh])},
        {"auto_wrap_policy": wrap.ModuleWrapPolicy([nn.Tanh])},
        {"auto_wrap_policy": wrap.CustomPolicy(lambda module: isinstance(module, nn.Linear))},
        *({"auto_wrap_policy": functools.partial(wrap.size_based_auto_wrap_policy, min_num_params=n)} for n in (7, 20)),
    ):
        model = nested_model(torch)
        wrappers.apply_activation_checkpointing(model, **options)
        found.append([name for name, each in model.named_modules() if isinstance(each, wrappers.CheckpointWrapper)])
    return found


def options_of_other_backends(torch):
    fsdp = part(torch, "distributed.fsdp")
    enums = fsdp.ShardingStrategy, fsdp.BackwardPrefetch, fsdp.StateDictType, fsdp.OptimStateKeyType
    enums += torch.onnx.OperatorExportTypes, torch.onnx.TrainingMode, torch.onnx.TensorProtoDataType
    configs = [getattr(fsdp, name)() for name in sorted(dir(fsdp)) if name.endswith("DictConfig")]
    return (
        [{name: member.value for name, member in each.__members__.items()} for each in enums],
        [(type(each).__name__, dataclasses.asdict(each)) for each in (*configs, fsdp.CPUOffload())],
        {name: value for name, value in vars(fsdp.MixedPrecision()).items() if name[0] != "_"},
        [part(torch, "_inductor").list_mode_options(mode) for mode in ("default", "reduce-overhead", "max-autotune")],
        "triton.cudagraphs" in torch._inductor.list_options(),
    )


def chunks_of_a_shard(torch):
    shard = part(torch, "distributed.tensor").Shard
    return [[shard.local_shard_size_and_offset(size, 4, rank) for rank in range(4)] for size in (0, 3, 5, 8)]


def per_sample_gradients(torch):
    call_for, found = part(torch, "nn.utils._per_sample_grad").call_for_per_sample_grads, []
    for reduction in ("sum", "mean"):
        model = nested_model(torch)
        model[0].bias.requires_grad_(False)
        output = call_for(model, loss_reduction=reduction)(torch.arange(6.0).view(3, 2) / 4)
        getattr(output.square().sum(1), reduction)().backward()
        found.append((output, [(p.grad, getattr(p, "grad_sample", None)) for p in model.parameters()]))
    return found, outcome(lambda: call_for(model)(torch.ones(3, 2))), outcome(call_for, model, loss_reduction="max")


def traced_graph(torch):
    nn = torch.nn
    model = nn.Sequential(nn.Conv1d(2, 3, 2), nn.ConvTranspose1d(3, 2, 2), nn.ReLU(True), nn.Linear(4, 1))
    for name, module in model.named_children():
        module.register_forward_pre_hook(lambda *_, name=name: torch._C._get_tracing_state().push_scope(name))
        module.register_forward_hook(lambda *_: torch._C._get_tracing_state().pop_scope())
    graph, result = torch.jit._get_trace_graph(model, torch.ones(1, 2, 4))
    nodes = [node for node in graph.nodes() if node.kind().startswith("aten::")]

    def shapes(values):
        return [value.type().sizes() if value.isCompleteTensor() else None for value in values]

    return (
        [(node.kind(), node.scopeName(), shapes(node.inputs()), shapes(node.outputs())) for node in nodes],
        [list(node.inputs())[6].toIValue() for node in nodes[:2]],
        (result.shape, torch._C._is_tracing(), torch._C._get_tracing_state()),
    )


def masked_tensors(torch):
    masked = torch.masked
    data, mask = torch.arange(6.0).view(2, 3), torch.tensor([[True, False, False], [True, True, False]])
    x = masked.masked_tensor(data, mask)
    plain = torch.zeros(2)
    plain[:] = x.sum(1)
    written = masked.as_masked_tensor(data.clone(), mask).add_(x)
    results = [x.exp(), x * x + 1, x + data, x > 2, x.t(), x[1], x[:, 1:], x.reshape(3, 2), torch.cat([x, x]), written]
    results += [x.sum(), x.sum(0), x.mean(dim=1), torch.amax(x, 1), x.prod(0), x.argmin(1), x.to(torch.float64)]
    return (
        [(masked.is_masked_tensor(each), each.get_mask(), each.to_tensor(0)) for each in results],
        plain,
        outcome(torch.add, x, masked.masked_tensor(data, ~mask)),
        [outcome(masked.MaskedTensor, data, bad) for bad in (mask[0], mask.int(), None)],
        (masked.is_masked_tensor(data), x.shape, x.dtype, torch.is_floating_point(x)),
    )


def attention_masks(torch):
    F, mask = torch.nn.functional, torch.tensor([True, False])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = [
            outcome(F._canonical_mask, each, "mask", F._none_or_dtype(other), "other", torch.float64)
            for each, other in ((mask, None), (mask, mask.float()), (None, mask), (mask.float(), None))
        ]
    return found, len(caught), outcome(F._canonical_mask, mask.int(), "mask", None, "other", torch.float32)


def signatures_of_overrides(torch):
    dummies = torch.overrides.get_testing_overrides()
    functions = (torch.flatten, (1, 2, 3)), (torch.nn.functional.relu, (1, False)), (torch.matmul, (1, 2))
    return [(dummies[f](*args), list(inspect.getcallargs(dummies[f], *args))[:2]) for f, args in functions]


def passes_that_allow_a_checkpoint(torch):
    x, found = torch.ones(1, requires_grad=True), [torch.autograd._is_checkpoint_valid()]
    for run in (torch.autograd.backward, lambda y: torch.autograd.grad(y, x), lambda y: y.backward(inputs=[x])):
        y = x * 2
        y.register_hook(lambda _: found.append(torch.autograd._is_checkpoint_valid()))
        run(y + 1)
    return found


def a_tracer_with_its_own_patches(torch):
    parts, calls, namespace = part(torch, "fx._symbolic_trace"), [], {"root": math.sqrt}

    class Layer(torch.nn.Identity):
        pass

    def noting(module, *args):
        calls.append(type(module).__name__)
        return parts._orig_module_call(module, *args)

    graph = torch.fx.Graph()
    proxy = torch.fx.Proxy(graph.placeholder("x"))
    with parts._Patcher() as patcher:
        patcher.patch_method(Layer, "__call__", noting, deduplicate=False)
        parts._patch_wrapped_functions(patcher)
        parts._autowrap_check(patcher, namespace, {id(math.sqrt)})
        namespace["root"](Layer()(proxy))
    Layer()(1)
    return calls, [node.name for node in graph.nodes], namespace["root"] is math.sqrt


def a_batch_in_new_shared_memory(torch):
    row, found = torch.arange(3.0), []
    for storage in (row.untyped_storage()._new_shared(24, device="cpu"), row.storage()._new_shared(6)):
        batch = torch.stack([row, row + 1], out=row.new(storage).resize_(2, 3))
        found.append((type(storage).__name__, len(storage), storage.is_shared(), batch))
    return found


def an_optimizer_that_skips_the_constructor(torch):
    class Wrapper(torch.optim.Optimizer):
        def __init__(self):
            self._optimizer_step_pre_hooks, self._optimizer_step_post_hooks = OrderedDict(), OrderedDict()
            self._patch_step_function()

        def step(self):
            calls.append("step")

    calls, optimizer = [], Wrapper()
    optimizer.register_step_post_hook(lambda *_: calls.append("hook"))
    optimizer.step()
    return calls


def private_members_of_tensors(torch):
    x = torch.ones(1, requires_grad=True)
    before = x._backward_hooks
    x.register_hook(abs)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.utils.hooks.warn_if_has_hooks(x)
    identities = x._cdata == x.contiguous()._cdata, x._cdata == x.detach()._cdata
    packet = torch.ops.aten.add.Tensor._overloadpacket
    return before, list(x._backward_hooks.values()) == [abs], len(caught), identities, packet is torch.ops.aten.add


def small_helpers(torch):
    with torch.backends.__allow_nonbracketed_mutation():
        enabled = torch._C._get_cudnn_enabled()
    switches = [torch._C._jit_set_profiling_mode(value) for value in (False, True)]
    switches += [torch.backends.nnpack.set_flags(value) for value in (False, True)]
    shapes, cuda, query = part(torch, "onnx.operators"), torch.backends.cuda, torch.ones(1, 1, 1, 8)
    return (
        (enabled, switches, torch._utils.is_compiling(), torch.set_vital("a", "b", "c")),
        (part(torch, "package").sys_importer.get_name(math.sqrt), isinstance(1, torch._C._distributed_rpc.PyRRef)),
        isinstance(torch._ops.ops.aten, torch._ops._OpNamespace),
        cuda.can_use_flash_attention(cuda.SDPAParams(query, query, query, None, 0.0, False, False)),
        (torch.mtia.is_available(), torch.xpu.memory_reserved(), torch.xpu.is_bf16_supported()),
        torch.ByteTensor(torch.ByteStorage._from_buffer(b"ab")),
        torch.distributions.transforms._clipped_sigmoid(torch.tensor([-200.0, 0.0, 200.0])).log(),
        shapes.reshape_from_tensor_shape(torch.arange(6), shapes.shape_as_tensor(torch.ones(2, 3))),
        [torch.distributed._rank_not_in_group(group) for group in (None, -100)],
    )


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        wrapped_exception,
        flat_tensors,
        device_indices,
        a_loader_built_from_the_parts,
        checkpoint_wrappers,
        wrapping_policies,
        options_of_other_backends,
        chunks_of_a_shard,
        per_sample_gradients,
        traced_graph,
        masked_tensors,
        attention_masks,
        signatures_of_overrides,
        passes_that_allow_a_checkpoint,
        a_tracer_with_its_own_patches,
        a_batch_in_new_shared_memory,
        an_optimizer_that_skips_the_constructor,
        private_members_of_tensors,
        small_helpers,
    )
}
