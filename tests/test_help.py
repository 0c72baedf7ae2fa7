"""What `help()` shows for the names that people look up most. PyTorch 2.13 gives the examples' outputs too."""

import doctest
import inspect
import operator
import re

import pytest

import tshim

BY_OWNER = {
    "nn": """Module Parameter Sequential ModuleList ModuleDict Linear Conv1d Conv2d ConvTranspose2d MaxPool2d AvgPool2d
        AdaptiveAvgPool2d BatchNorm1d BatchNorm2d LayerNorm GroupNorm RMSNorm Dropout Embedding RNN LSTM GRU
        MultiheadAttention TransformerEncoderLayer TransformerEncoder Transformer Flatten Upsample ReLU LeakyReLU
        GELU SiLU Sigmoid Tanh Softmax CrossEntropyLoss NLLLoss MSELoss L1Loss SmoothL1Loss BCELoss
        BCEWithLogitsLoss KLDivLoss utils.clip_grad_norm_ utils.rnn.pad_sequence utils.rnn.pack_padded_sequence
        init.xavier_uniform_ init.kaiming_normal_""",
    "nn.Module": """to train eval parameters state_dict load_state_dict register_buffer register_forward_hook""",
    "nn.functional": """relu gelu softmax log_softmax linear conv2d max_pool2d dropout layer_norm normalize pad
        interpolate one_hot cosine_similarity scaled_dot_product_attention cross_entropy nll_loss mse_loss
        binary_cross_entropy_with_logits""",
    "": """Tensor tensor as_tensor from_numpy zeros ones empty full zeros_like ones_like arange linspace eye rand
        randn randint randperm multinomial manual_seed cat stack split chunk reshape flatten squeeze unsqueeze
        transpose permute gather index_select where nonzero tril triu repeat_interleave sum mean std var max min
        argmax topk sort cumsum unique norm clamp exp log sqrt abs pow sigmoid tanh relu softmax add mul matmul mm
        bmm einsum allclose clone no_grad inference_mode autocast save load compile device vmap autograd.grad
        autograd.Function amp.GradScaler utils.checkpoint.checkpoint cuda.is_available""",
    "Tensor": """view expand repeat contiguous masked_fill scatter_ nonzero to item tolist numpy detach backward
        requires_grad_ size""",
    "optim": """SGD Adam AdamW RMSprop Optimizer.step Optimizer.zero_grad lr_scheduler.StepLR lr_scheduler.LambdaLR
        lr_scheduler.CosineAnnealingLR lr_scheduler.OneCycleLR lr_scheduler.ReduceLROnPlateau""",
    "utils.data": """DataLoader Dataset TensorDataset random_split""",
}
NAMES = [f"{owner}.{name}".lstrip(".") for owner, names in BY_OWNER.items() for name in names.split()]
METHODS = [f"Tensor.{name}" for name in BY_OWNER[""].split() if inspect.isfunction(vars(tshim.Tensor).get(name))]

# These take no tensor whose shape matters, and so have no formula either, unless they update parameters.
NO_SHAPE = re.compile(
    r"""nn\.(Module.*|Parameter|Sequential|utils.clip_grad_norm_)|optim\..*|Tensor(\.(requires_grad_|size))?|as_tensor
    |manual_seed|no_grad|inference_mode|autocast|save|load|compile|device|autograd.Function|amp.GradScaler
    |utils.checkpoint.checkpoint|cuda.is_available|utils.data.(Dataset|random_split)""",
    re.VERBOSE,
)
# These make, move or pick values, or chain other things.
NO_FORMULA = set(
    """Module Parameter Sequential ModuleList ModuleDict TransformerEncoder Flatten Upsample pad_sequence
    pack_padded_sequence to train eval parameters state_dict load_state_dict register_buffer register_forward_hook pad
    interpolate Tensor tensor as_tensor from_numpy zeros ones empty full zeros_like ones_like eye rand randn randint
    randperm manual_seed cat stack split chunk reshape flatten squeeze unsqueeze transpose permute nonzero
    repeat_interleave max min argmax topk sort unique clone no_grad inference_mode autocast save load compile device
    Function GradScaler checkpoint is_available view expand repeat contiguous item tolist numpy detach requires_grad_
    size step zero_grad DataLoader Dataset TensorDataset random_split""".split()
)


def sections(name):
    text = inspect.cleandoc(operator.attrgetter(name)(tshim).__doc__)
    return dict(re.findall(r"^(\w+):\n((?:    .*\n?)+)", text, re.MULTILINE))


def arguments(name):
    value = operator.attrgetter(name)(tshim)
    if hasattr(value, "overloads"):
        entries = value.overloads.entries
        names = {each.name for entry in entries if not entry.is_out for each in entry.schema.arguments}
        if value.overloads.method:
            return names - {"self"}
        names |= {"out"} if any(entry.is_out for entry in entries) else set()
        names |= {"requires_grad"} if "device" in names else set()
        return {"input" if name == "self" else name for name in names}
    if isinstance(value, type) and issubclass(value, tshim.nn.RNNBase):
        return set(inspect.signature(tshim.nn.RNNBase).parameters) - {"mode", "proj_size"}
    return set(inspect.signature(value).parameters) - {"self", "args", "kwargs"}


@pytest.mark.parametrize("name", NAMES + METHODS)
def test_help_has_the_sections_that_apply_and_names_each_argument(name):
    found = sections(name)
    assert "Example" in found
    assert "Shape" in found or NO_SHAPE.fullmatch(name)
    assert "Formula" in found or name.rpartition(".")[2] in NO_FORMULA
    described = set(re.findall(r"\w+", " ".join(re.findall(r"^    (\S[^:]*):", found.get("Args", ""), re.MULTILINE))))
    assert {argument for argument in arguments(name) if argument[0] != "_"} <= described


@pytest.mark.parametrize("name", NAMES + ["Tensor.norm", "Tensor.split", "Tensor.unique"])
def test_the_example_runs(name):
    example = doctest.DocTestParser().get_doctest(sections(name)["Example"], {"__name__": "example"}, name, None, 0)
    assert any(step.want for step in example.examples)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


def test_an_operator_shows_its_schemas_and_its_in_place_form_refers_to_it():
    assert "\n    add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor" in tshim.add.__doc__
    assert tshim.Tensor.add_.__doc__.startswith("`add` in place")
    assert "hypot(Tensor self, Tensor other) -> Tensor" in tshim.hypot.__doc__.splitlines()
