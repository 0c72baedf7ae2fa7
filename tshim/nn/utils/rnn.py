"""Batches of sequences of different lengths, padded or packed."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import tshim
from tshim import Tensor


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


def _packed_rows(batch_sizes: list[int], device: Any) -> Tensor:
    """For each row of the packed data, its place in the padded (steps · batch) rows."""
    rows = [step * batch_sizes[0] + item for step, alive in enumerate(batch_sizes) for item in range(alive)]
    return tshim.tensor(rows, dtype=tshim.int64, device=device)


def _transposed_counts(counts: list[int]) -> list[int]:
    """Turn falling lengths into batch sizes, or the reverse."""
    result: list[int] = []
    for position in reversed(range(len(counts))):
        result += [position + 1] * (counts[position] - len(result))
    return result


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding from (T, N, *) sequences, which must run from longest to shortest if `enforce_sorted`."""
    lengths = (
        lengths.long() if isinstance(lengths, Tensor) else tshim.as_tensor(lengths, dtype=tshim.int64, device="cpu")
    )
    if lengths.dim() != 1 or lengths.device.type != "cpu":
        raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor")
    steps = input.transpose(0, 1) if batch_first else input
    if input.numel() == 0:
        raise RuntimeError("Cannot pack empty tensors.")
    if lengths.shape[0] != steps.shape[1]:
        raise RuntimeError(f"Expected `len(lengths)` to be equal to batch_size ({steps.shape[1]}), got {len(lengths)}")
    order = None
    if not enforce_sorted:
        lengths, order = lengths.sort(descending=True)
        order = order.to(input.device)
        steps = steps.index_select(1, order)
    sizes = lengths.tolist()
    if min(sizes) <= 0:
        raise RuntimeError(f"Length of all samples has to be greater than 0, got {sizes}")
    if sizes != sorted(sizes, reverse=True):
        raise RuntimeError("`lengths` array must be sorted in decreasing order, unless enforce_sorted=False")
    if sizes[0] > steps.shape[0]:
        raise RuntimeError(f"A length of {sizes[0]} exceeds the input's {steps.shape[0]} steps")
    batch_sizes = _transposed_counts(sizes)
    data = steps.flatten(0, 1).index_select(0, _packed_rows(batch_sizes, input.device))
    return PackedSequence(data, tshim.tensor(batch_sizes, device="cpu"), order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """Undo packing: return the padded sequences in their original order, and their lengths."""
    data, batch_sizes = sequence.data, sequence.batch_sizes.tolist()
    steps = len(batch_sizes) if total_length is None else total_length
    if steps < len(batch_sizes):
        raise ValueError(f"Expected total_length to be at least the longest length, {len(batch_sizes)}, got {steps}")
    padded = data.new_full((steps * batch_sizes[0], *data.shape[1:]), padding_value)
    padded = padded.index_copy(0, _packed_rows(batch_sizes, data.device), data).unflatten(0, (steps, batch_sizes[0]))
    padded = padded.transpose(0, 1) if batch_first else padded
    lengths, order = tshim.tensor(_transposed_counts(batch_sizes), device="cpu"), sequence.unsorted_indices
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pad_sequence(
    sequences: Any, batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Pad (L, *) tensors to one length, and stack them."""
    if not isinstance(sequences, Iterable):
        raise RuntimeError(f"Expected iterable for input sequences, but got {type(sequences)}")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be one of left or right, but got {padding_side}.")
    items = list(sequences)
    if not items:
        raise RuntimeError("received an empty list of sequences")
    longest, first = max(item.shape[0] for item in items), items[0]
    sizes = (len(items), longest) if batch_first else (longest, len(items))
    padded = first.new_full((*sizes, *first.shape[1:]), padding_value)
    for index, item in enumerate(items):
        start = 0 if padding_side == "right" else longest - item.shape[0]
        padded.select(0 if batch_first else 1, index).narrow(0, start, item.shape[0]).copy_(item)
    return padded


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
