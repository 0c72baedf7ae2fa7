"""Whole modules, optimizers and schedulers as old PyTorch releases pickled them, without what was added since."""

import copy
import copyreg
import io
import pickle

import pytest

import tshim
from tshim import nn, optim
from tshim.optim import lr_scheduler

FIRST_TABLES = {"training", "_parameters", "_buffers", "_modules", "_forward_hooks", "_backward_hooks"}


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def reloaded(obj):
    file = io.BytesIO()
    tshim.save(obj, file, _use_new_zipfile_serialization=False)
    return tshim.load(io.BytesIO(file.getvalue()), weights_only=False)


def aged(obj, missing="", **extra):
    from tshim.nn.backends.thnn import _get_thnn_function_backend

    dropped = {*missing.split(), *vars(nn.Module()).keys() - FIRST_TABLES}
    state = {name: value for name, value in obj.__getstate__().items() if name not in dropped} | extra
    if isinstance(obj, nn.Module):
        state["_parameters"] = {name: value for name, value in obj._parameters.items() if name not in dropped}
        state["_backend"] = Reduced(_get_thnn_function_backend, ())
    return reloaded(Reduced(copyreg._reconstructor, (type(obj), object, None), state))


LAYERS = {
    "conv": (lambda: nn.Conv1d(2, 2, 1), "padding_mode _reversed_padding_repeated_twice", 1),
    "transposed": (lambda: nn.ConvTranspose1d(2, 2, 1), "padding_mode", 1),
    "lstm": (lambda: nn.LSTM(2, 2), "proj_size _flat_weights _flat_weights_names", 1),
    "attention": (lambda: nn.MultiheadAttention(2, 1), "_qkv_same_embed_dim batch_first q_proj_weight", 3),
    "encoder": (lambda: nn.TransformerEncoderLayer(2, 1, 2), "activation norm_first", 1),
    "decoder": (lambda: nn.TransformerDecoderLayer(2, 1, 2), "activation norm_first", 2),
    "softmax": (nn.Softmax, "dim", 1),
    "log_softmax": (nn.LogSoftmax, "dim", 1),
    "upsample": (lambda: nn.Upsample(scale_factor=1.7, recompute_scale_factor=True), "recompute_scale_factor", 1),
    "pool": (lambda: nn.AvgPool2d(2), "padding ceil_mode count_include_pad divisor_override", 1),
}


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_converts_and_runs_as_it_did(name):
    make, missing, inputs = LAYERS[name]
    layer, x = make().eval(), tshim.arange(8.0).view(2, 2, 2)
    old = aged(layer, missing).double().float()
    assert repr(old) == repr(layer) and old.state_dict().keys() == layer.state_dict().keys()
    tshim.testing.assert_close(old(*[x] * inputs), layer(*[x] * inputs), rtol=0, atol=0)


def test_a_recurrent_layer_that_listed_its_tensors():
    layer = nn.GRU(2, 2, 2, bidirectional=True)
    old = aged(layer, "proj_size _all_weights _flat_weights_names", all_weights=layer.all_weights)
    assert (old._all_weights, old._flat_weights_names) == (layer._all_weights, layer._flat_weights_names)


def test_an_activation_that_is_a_module_survives_a_copy_where_it_does_in_pytorch():
    encoder, decoder = (
        cls(2, 1, 2, activation=nn.GELU()) for cls in (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)
    )
    assert type(copy.deepcopy(encoder).activation) is nn.GELU
    assert copy.deepcopy(decoder).activation is nn.functional.relu


def test_tensors_and_parameters_from_before_the_rebuild_functions():
    data = Reduced(tshim.FloatTensor, (), (tshim.arange(4.0).storage(), 1, (2,), (2,)))
    found = pickle.loads(pickle.dumps(Reduced(nn.Parameter, (), (data, None, None, False, False))))
    assert (type(found), found.tolist(), found.requires_grad) == (nn.Parameter, [1, 3], False)


@pytest.mark.parametrize("cls", [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop])
def test_an_optimizer_gets_its_later_options(cls):
    new = cls([nn.Parameter(tshim.ones(1))], lr=0.5)
    first = {"params", "lr", "betas", "eps", "alpha", "weight_decay", "dampening"}
    defaults, group = ({name: each[name] for name in each.keys() & first} for each in (new.defaults, *new.param_groups))
    old = aged(new, defaults=defaults, param_groups=[group])
    assert repr(old) == repr(new)
    old.param_groups[0]["params"][0].grad = tshim.ones(1)
    old.step()
    assert old.param_groups[0]["params"][0].item() < 1


def test_one_cycle_with_its_function_as_an_attribute():
    new = lr_scheduler.OneCycleLR(optim.SGD([nn.Parameter(tshim.ones(1))]), 1.0, 10, anneal_strategy="linear")
    old = aged(new, "_anneal_func_type", anneal_func=Reduced(getattr, (type(new), "_annealing_linear")))
    assert old._anneal_func(1, 3, 0.25) == 1.5
