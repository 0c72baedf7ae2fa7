"""A softmax that spends less on rare classes (Grave et al., 2017)."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tshim
from tshim import Tensor
from tshim.nn.modules.container import ModuleList, Sequential
from tshim.nn.modules.linear import Linear
from tshim.nn.modules.module import Module


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Scores frequent classes directly, and the rest in clusters, each through a narrower projection."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        rising = all(low < high == int(high) for low, high in itertools.pairwise([0, *self.cutoffs]))
        if len(self.cutoffs) < 2 or not rising:
            raise ValueError(f"cutoffs should be a sequence of increasing integers in [1, {n_classes - 1}]: {cutoffs}")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            widths = in_features, int(in_features // div_value**depth), high - low
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in itertools.pairwise(widths))))

    def reset_parameters(self) -> None:
        for layer in (self.head, *itertools.chain(*self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        if target_.dim() > 1 or input_.dim() != target_.dim() + 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                "Expected inputs of shape (N, features) with targets of shape (N,), or one of each, "
                f"but got {tuple(input_.shape)} and {tuple(target_.shape)}"
            )
        inputs, targets = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        if ((targets < 0) | (targets >= self.n_classes)).any():
            raise RuntimeError(f"Target values should be in [0, {self.n_classes - 1}]")
        within_cluster, head_targets = inputs.new_zeros(targets.shape), targets
        for cluster, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            members = (targets >= low) & (targets < high)
            rows = members.nonzero().squeeze(1)
            if rows.numel():
                chosen = _pick(self.tail[cluster](inputs[rows]), targets[rows] - low)
                within_cluster = within_cluster.index_copy(0, rows, chosen.to(inputs.dtype))
                head_targets = head_targets.masked_fill(members, self.shortlist_size + cluster)
        output = within_cluster + _pick(self.head(inputs), head_targets)
        return _ASMoutput(output.reshape(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """Return the log-probabilities of all classes."""
        shortlist, *gates = self.head(input).log_softmax(1).split([self.shortlist_size] + [1] * self.n_clusters, 1)
        clusters = (tail(input).log_softmax(1) + gate for tail, gate in zip(self.tail, gates, strict=True))
        return tshim.cat([shortlist, *clusters], 1)

    def predict(self, input: Tensor) -> Tensor:
        """Return the likeliest class, opening the clusters only for rows whose best head entry is a cluster."""
        best = self.head(input).argmax(1)
        unsure = best >= self.shortlist_size
        if unsure.any():
            best[unsure] = self.log_prob(input[unsure]).argmax(1)
        return best


def _pick(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.log_softmax(1).gather(1, classes.unsqueeze(1)).squeeze(1)
