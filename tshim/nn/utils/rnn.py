"""Batches of sequences of different lengths, padded or packed."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import tshim
from tshim import Tensor
from tshim._registry import aten


class PackedSequence_(NamedTuple):
    """The fields of `PackedSequence`."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """Return the indices that undo a permutation."""
    return None if permutation is None else permutation.argsort()


def _cast(dtype: Any) -> Callable[..., Any]:
    def cast(self: "PackedSequence") -> "PackedSequence":
        return self.to(dtype=dtype)

    return cast


class PackedSequence(PackedSequence_):
    """Sequences stored step by step without padding, longest first, with the number alive at each step."""

    def __new__(
        cls,
        data: Any,
        batch_sizes: Tensor | None = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if batch_sizes is None:  # generic code rebuilds a tuple from one iterable
            return cls(*data)
        if batch_sizes.device.type != "cpu":
            raise ValueError("batch_sizes should always be on CPU: build a PackedSequence with pack_sequence")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def _with(self, data: Tensor, convert_indices: Callable[[Tensor], Tensor]) -> Self:
        indices = (None if order is None else convert_indices(order) for order in self[2:])
        return self if data is self.data else type(self)(data, self.batch_sizes, *indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data as `Tensor.to` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        return self._with(data, lambda order: order.to(data.device))

    def cpu(self, *args: Any, **kwargs: Any) -> Self:
        """Move to the CPU."""
        return self.to(*args, **kwargs).to("cpu")

    def cuda(self, *args: Any, **kwargs: Any) -> Self:
        """Move to a GPU."""
        moved = self.to(*args, **kwargs)
        return moved if moved.is_cuda else moved.to("cuda")

    def pin_memory(self) -> Self:
        """Pin the data and the indices."""
        return self._with(self.data.pin_memory(), lambda order: order.pin_memory())

    def is_pinned(self) -> bool:
        """Whether the data is pinned."""
        return self.data.is_pinned()

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.is_cuda

    double, float, half = map(_cast, (tshim.float64, tshim.float32, tshim.float16))
    long, int, short, char, byte = map(_cast, (tshim.int64, tshim.int32, tshim.int16, tshim.int8, tshim.uint8))


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding from a batch, so that a recurrent layer stops at the end of each sequence.

    `pad_packed_sequence` turns the resulting `PackedSequence`, or the layer's output, back into a padded batch.

    Args:
        input: The padded batch.
        lengths: Each sequence's true length, above 0, as a list or a tensor on the CPU.
        batch_first: The input is (N, T, ...).
        enforce_sorted: If True, the lengths must not increase. If False, any order will do.

    Shape:
        (T, N, ...) -> `data` of shape (sum(lengths), ...), step by step, and each step's count in `batch_sizes`

    Example:
        >>> import tshim as torch
        >>> batch = torch.tensor([[1, 2, 3], [4, 0, 0]])
        >>> packed = torch.nn.utils.rnn.pack_padded_sequence(batch, [3, 1], batch_first=True)
        >>> packed.data, packed.batch_sizes
        (tensor([1, 4, 2, 3]), tensor([2, 1, 1]))
    """
    lengths = (
        lengths.long() if isinstance(lengths, Tensor) else tshim.as_tensor(lengths, dtype=tshim.int64, device="cpu")
    )
    order = None
    if not enforce_sorted:
        lengths, order = lengths.sort(descending=True)
        order = order.to(input.device)
        input = input.index_select(0 if batch_first else 1, order)
    data, batch_sizes = tshim._pack_padded_sequence(input, lengths, batch_first)
    return PackedSequence(data, batch_sizes, order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undo packing: return the padded sequences in their original order, and their lengths."""
    longest, order = sequence.batch_sizes.shape[0], sequence.unsorted_indices
    steps = longest if total_length is None else total_length
    if steps < longest:
        raise ValueError(f"Expected total_length to be at least the longest length, {longest}, got {steps}")
    padded, lengths = tshim._pad_packed_sequence(sequence.data, sequence.batch_sizes, batch_first, padding_value, steps)
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pad_sequence(
    sequences: Any, batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Pad sequences to the length of the longest, and stack them into a batch.

    Args:
        sequences: Tensors that differ only in their first size.
        batch_first: Put the batch's dimension before the length.
        padding_value: What fills the gaps.
        padding_side: "right" pads after each sequence, and "left" before it.

    Shape:
        N tensors (L, ...) -> (longest L, N, ...), or (N, longest L, ...) with `batch_first`

    Example:
        >>> import tshim as torch
        >>> torch.nn.utils.rnn.pad_sequence([torch.tensor([1, 2, 3]), torch.tensor([4])], batch_first=True)
        tensor([[1, 2, 3],
                [4, 0, 0]])
    """
    if not isinstance(sequences, Iterable):
        raise RuntimeError(f"Expected iterable for input sequences, but got {type(sequences)}")
    return aten.pad_sequence(list(sequences), batch_first, padding_value, padding_side)


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """Cut each padded sequence back to its length."""
    items = padded_sequences.unbind(0 if batch_first else 1)
    return [item[: int(length)].clone() for item, length in zip(items, lengths, strict=True)]


def pack_sequence(sequences: list[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of (L, *) tensors."""
    return pack_padded_sequence(pad_sequence(sequences), [item.shape[0] for item in sequences], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Return the list of tensors that was packed."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
