"""Loss modules: each holds the options of a function in `nn.functional`."""

import math
import warnings
from typing import Any

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.modules._common import settings
from tshim.nn.modules._loss_base import _Loss, _WeightedLoss
from tshim.nn.modules._margin_losses import (
    CosineEmbeddingLoss,
    HingeEmbeddingLoss,
    MarginRankingLoss,
    MultiLabelMarginLoss,
    MultiLabelSoftMarginLoss,
    MultiMarginLoss,
    SoftMarginLoss,
    TripletMarginLoss,
    TripletMarginWithDistanceLoss,
)
from tshim.nn.modules.linear import Linear

# Pickles name these classes by PyTorch's path.
for _margin_loss in (
    CosineEmbeddingLoss,
    HingeEmbeddingLoss,
    MarginRankingLoss,
    MultiLabelMarginLoss,
    MultiLabelSoftMarginLoss,
    MultiMarginLoss,
    SoftMarginLoss,
    TripletMarginLoss,
    TripletMarginWithDistanceLoss,
):
    _margin_loss.__module__ = __name__


class L1Loss(_Loss):
    """The absolute error, by default averaged over every element. Call it as `loss(input, target)`.

    Formula:
        loss = |input - target|

    Args:
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> torch.nn.L1Loss()(torch.tensor([0.5, 3.0]), torch.zeros(2))
        tensor(1.7500)
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


class MSELoss(_Loss):
    """The squared error, by default averaged over every element. Call it as `loss(input, target)`.

    Formula:
        loss = (input - target) ** 2

    Args:
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> torch.nn.MSELoss()(torch.tensor([0.5, 3.0]), torch.zeros(2))
        tensor(4.6250)
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(_Loss):
    """The absolute error, rounded to a parabola near zero. Call it as `loss(input, target)`.

    Formula:
        loss = d**2 / (2 * beta) if d < beta, and otherwise d - beta / 2, where d = |input - target|

    Args:
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.
        beta: The error at which the parabola becomes a line. 0 gives `L1Loss`.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> torch.nn.SmoothL1Loss(reduction="none")(torch.tensor([0.5, 3.0]), torch.zeros(2))
        tensor([0.1250, 2.5000])
    """

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean", beta: float = 1.0
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, target, beta=self.beta, reduction=self.reduction)


class HuberLoss(_Loss):
    """Half the squared error within ±delta, continued linearly."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(None, None, reduction)
        if isinstance(delta, complex):
            raise TypeError(f"delta must be a float or int, got: {type(delta)}")
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(input, target, delta=self.delta, reduction=self.reduction)


class NLLLoss(_WeightedLoss):
    """Minus the log-probability of the right class. Call it as `loss(input, target)`, on the result of `log_softmax`.

    Formula:
        loss[n] = -weight[target[n]] * input[n, target[n]]

    Args:
        weight: A factor for each class, of shape (C,). The mean over class indices is then divided by the targets'
            total weight.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        ignore_index: A target that adds nothing to the loss, and is not counted in the mean.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.

    Shape:
        input: (N, C), (C,) for one sample, or (N, C, ...) for a loss at each position.
        target: int64 indices in [0, C), shaped like the input without C.

    Example:
        >>> import tshim as torch
        >>> torch.nn.NLLLoss()(torch.tensor([[-0.1, -2.4], [-0.5, -0.9]]), torch.tensor([0, 1]))
        tensor(0.5000)
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(input, target, weight=self.weight, ignore_index=self.ignore_index, reduction=self.reduction)


class NLLLoss2d(NLLLoss):
    """Deprecated: `NLLLoss` takes any number of dimensions."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, ignore_index, reduce, reduction)
        warnings.warn("`NLLLoss2d` has been deprecated: use `NLLLoss`", FutureWarning, stacklevel=2)


class CrossEntropyLoss(_WeightedLoss):
    """The loss for choosing one of C classes. Call it as `loss(input, target)`, with raw scores and not probabilities.

    Formula:
        loss = -log(softmax(input)[target]), or -sum(target * log(softmax(input))) for probabilities

    Args:
        weight: A factor for each class, of shape (C,). The mean over class indices is then divided by the targets'
            total weight.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        ignore_index: A target that adds nothing to the loss, and is not counted in the mean.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.
        label_smoothing: The share of the target that is spread evenly over all C classes.

    Shape:
        input: (N, C), (C,) for one sample, or (N, C, ...) for a loss at each position.
        target: int64 indices in [0, C), shaped like the input without C.
        Or target holds probabilities, and has the input's shape.

    Example:
        >>> import tshim as torch
        >>> logits = torch.tensor([[2.0, 0.0, 0.0], [0.0, 0.0, 0.0]])
        >>> torch.nn.CrossEntropyLoss(reduction="none")(logits, torch.tensor([0, 2]))
        tensor([0.2395, 1.0986])
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            weight=self.weight,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            reduction=self.reduction,
        )


class LinearCrossEntropyLoss(_WeightedLoss):
    """A linear layer to logits, followed by cross entropy."""

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: tuple[int, ...] = (),
        bias: bool = False,
        device: Any = None,
        dtype: Any = None,
        reduction: str = "mean",
        weight: Tensor | None = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        options: Any = None,
    ) -> None:
        if weight is not None and tuple(weight.shape) != (num_classes,):
            raise RuntimeError(f"expected weight shape to be {(num_classes,)}, got {tuple(weight.shape)}")
        if not 0 <= label_smoothing <= 1:
            raise RuntimeError(f"expected label_smoothing to be in range [0.0, 1.0], got {label_smoothing}")
        super().__init__(weight, None, None, reduction)
        self.num_classes, self.out_features = num_classes, out_features
        self.ignore_index, self.label_smoothing, self.options = ignore_index, label_smoothing, options
        self.linear = Linear(in_features, num_classes * math.prod(out_features), bias, device, dtype)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        logits, bias = (self.num_classes, *self.out_features), self.linear.bias
        names = "weight", "reduction", "ignore_index", "label_smoothing", "options"
        return F.linear_cross_entropy(
            input,
            self.linear.weight.unflatten(0, logits),
            target,
            linear_bias=None if bias is None else bias.view(logits),
            **{name: getattr(self, name) for name in names},
        )

    def extra_repr(self) -> str:
        sizes = f"in_features={self.linear.in_features}, {settings(self, 'num_classes', 'out_features')}"
        options = settings(self, "reduction", "ignore_index", "label_smoothing", "options")
        return f"{sizes}, bias={self.linear.bias is not None}, {options}"


class BCELoss(_WeightedLoss):
    """The loss for yes-or-no labels, given probabilities. Call it as `loss(input, target)`, with floats from 0 to 1.

    Each logarithm is kept above -100, so the loss is finite. For raw scores, `BCEWithLogitsLoss` is more accurate.

    Formula:
        loss = -weight * (target * log(input) + (1 - target) * log(1 - input))

    Args:
        weight: A factor for each loss, broadcast against them.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> torch.nn.BCELoss(reduction="none")(torch.tensor([0.9, 0.5]), torch.tensor([1.0, 0.0]))
        tensor([0.1054, 0.6931])
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, target, weight=self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(_Loss):
    """The loss for yes-or-no labels, given raw scores.

    Call it as `loss(input, target)`, with float targets from 0 to 1. It stays accurate for scores whose sigmoid would
    round to 0 or 1.

    Formula:
        loss = -weight * (pos_weight * target * log(sigmoid(input)) + (1 - target) * log(1 - sigmoid(input)))

    Args:
        weight: A factor for each loss, broadcast against them.
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "mean" or "sum" gives one number, and "none" gives each loss.
        pos_weight: A factor for the positive term, usually one for each class. Above 1 it favours recall.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> torch.nn.BCEWithLogitsLoss(reduction="none")(torch.tensor([2.0, 0.0]), torch.tensor([1.0, 0.0]))
        tensor([0.1269, 0.6931])
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input, target, weight=self.weight, pos_weight=self.pos_weight, reduction=self.reduction
        )


class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence KL(target || model). Call it as `loss(input, target)`.

    `input` holds the model's log-probabilities, and `target` holds probabilities.

    Formula:
        loss = target * (log(target) - input)

    Args:
        size_average, reduce: Deprecated ways to choose `reduction`. If given, they override it.
        reduction: "batchmean" divides the sum by the first size, which gives the mean divergence of a sample. "mean"
            divides by the number of elements. There are also "sum" and "none".
        log_target: The target holds log-probabilities too.

    Shape:
        input and target have one shape. The result is a scalar, or has that shape with reduction="none".

    Example:
        >>> import tshim as torch
        >>> model = torch.tensor([[0.5, 0.5]]).log()
        >>> torch.nn.KLDivLoss(reduction="batchmean")(model, torch.tensor([[0.9, 0.1]]))
        tensor(0.3681)
    """

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_target = log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.kl_div(input, target, log_target=self.log_target, reduction=self.reduction)


class PoissonNLLLoss(_Loss):
    """Minus the log-likelihood of counts under a Poisson rate."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        size_average: bool | None = None,
        eps: float = 1e-8,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def forward(self, log_input: Tensor, target: Tensor) -> Tensor:
        return F.poisson_nll_loss(
            log_input, target, log_input=self.log_input, full=self.full, eps=self.eps, reduction=self.reduction
        )


class GaussianNLLLoss(_Loss):
    """Minus the log-likelihood of targets under a predicted mean and variance."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(None, None, reduction)
        self.full, self.eps = full, eps

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return F.gaussian_nll_loss(input, target, var, full=self.full, eps=self.eps, reduction=self.reduction)


class CTCLoss(_Loss):
    """Minus the log-likelihood of a label sequence, summed over its alignments."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(None, None, reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any) -> Tensor:
        return F.ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            blank=self.blank,
            zero_infinity=self.zero_infinity,
            reduction=self.reduction,
        )
