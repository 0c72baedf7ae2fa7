"""Module: its members, state dict, containers, hooks and conversions."""

import copy
import pickle

from tests.recordings import outcome

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def network(torch, seed=0):
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.BatchNorm1d(2), torch.nn.ReLU())


@scenario
def assignment_sorts_members_by_kind(torch):
    nn, module = torch.nn, torch.nn.Module()
    module.plain, module.weight, module.child = torch.ones(1), nn.Parameter(torch.ones(1)), nn.ReLU()
    module.kept, module.scratch = nn.Buffer(torch.ones(1)), nn.Buffer(torch.ones(1), persistent=False)
    module.kept = torch.zeros(1)
    members = [list(dict(named())) for named in (module.named_parameters, module.named_buffers, module.named_children)]
    mistakes = [
        outcome(setattr, module, "weight", torch.ones(1)),
        outcome(module.register_buffer, "a.b", None),
        outcome(getattr, module, "absent"),
        outcome(module, 1),
    ]
    return members, module.state_dict(), mistakes


@scenario
def a_state_dict_shares_memory_and_loads_by_copy(torch):
    source, target = network(torch), network(torch, seed=1)
    state, weight = source.state_dict(), target[0].weight
    report = target.load_state_dict(state)
    state["0.bias"].zero_()
    return repr(report), source[0].bias, target.state_dict(), target[0].weight is weight, dict(state._metadata)


@scenario
def a_state_dict_that_does_not_fit(torch):
    module = network(torch)
    state = {**module.state_dict(), "extra": torch.ones(1)}
    del state["0.bias"]
    return (
        outcome(module.load_state_dict, state),
        module.load_state_dict(state, strict=False),
        outcome(module.load_state_dict, {"0.bias": torch.ones(9)}, strict=False),
    )


@scenario
def a_meta_module_takes_over_a_state_dict(torch):
    with torch.device("meta"):
        module = network(torch)
    refusal = outcome(module.to, "cpu")
    module.load_state_dict(network(torch).state_dict(), assign=True)
    return refusal, module.state_dict(), module[0].weight.requires_grad


@scenario
def conversion_keeps_parameters_and_their_gradients(torch):
    module = network(torch)
    weight, seen = module[0].weight, []
    weight.grad = torch.ones(2, 4)
    for convert in (module.double, module.bfloat16, lambda: module.to(torch.ones(1)), lambda: module.to("meta")):
        convert()
        dtypes = [tensor.dtype for tensor in module.state_dict().values()]
        seen.append((module[0].weight is weight, module[0].weight.grad.dtype, module[0].weight.device, dtypes))
    return seen, outcome(module.to, torch.int64)


@scenario
def copies_keep_weights_tied(torch):
    module = torch.nn.Sequential(network(torch), network(torch, seed=1))
    module[1][0].weight = module[0][0].weight
    twins = copy.deepcopy(module), pickle.loads(pickle.dumps(module))
    return [
        (twin[0][0].weight is twin[1][0].weight is not module[0][0].weight, dict(twin.named_parameters()))
        for twin in twins
    ]


@scenario
def containers(torch):
    nn, sequence = torch.nn, network(torch)
    del sequence[1]
    made = (
        sequence + sequence,
        nn.ModuleList([nn.ReLU(), nn.ReLU(), nn.Linear(1, 1)]),
        nn.ModuleDict({"b": nn.Linear(1, 1), "a": nn.Tanh()}),
        nn.ParameterList([torch.ones(2), torch.ones(3)])[1:],
        nn.ParameterDict({"b": torch.ones(2), "a": torch.ones(1)}),
    )
    return [(repr(container), len(container), list(container.state_dict())) for container in made]


@scenario
def forward_hooks_run_in_order_until_removed(torch):
    module, x = torch.nn.Identity(), torch.ones(2)
    handles = [
        module.register_forward_pre_hook(lambda module, args: args[0] * 2),
        module.register_forward_hook(lambda module, args, output: output * 5),
        module.register_forward_hook(lambda module, args, output: output + 1, prepend=True),
    ]
    hooked = module(x)
    for handle in handles:
        handle.remove()
    return hooked, module(x)


@scenario
def gradients_are_clipped_and_cleared(torch):
    module = network(torch)
    parameters = list(module.parameters())
    for parameter in parameters:
        parameter.grad = torch.randn(parameter.shape)
    norm = torch.nn.utils.clip_grad_norm_(parameters, 0.5)
    clipped = [parameter.grad for parameter in parameters]
    module.zero_grad()
    return norm, clipped, [parameter.grad for parameter in parameters]
