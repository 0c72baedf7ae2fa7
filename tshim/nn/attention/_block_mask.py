"""Which blocks of an attention matrix are kept: wholly, in part, or not at all."""

import copy
import math
from collections.abc import Callable
from typing import Any, NoReturn, Self

import tshim
from tshim import Tensor

MaskMod = Callable[..., Tensor]
# For each row of blocks: how many are listed, and their columns, which come first in a row of indices.
Listing = tuple[Tensor, Tensor]

DEFAULT_BLOCK_SIZE = 128
_TABLES = tuple(
    f"{full}{side}_{part}" for side in ("kv", "q") for full in ("", "full_") for part in ("num_blocks", "indices")
)


def noop_mask(batch: Tensor, head: Tensor, token_q: Tensor, token_kv: Tensor) -> Tensor:
    """The mask that allows everything."""
    return batch.new_ones((), dtype=tshim.bool)


def _sliced_mask_mod(*position: Tensor) -> NoReturn:
    raise RuntimeError("A slice of a BlockMask has no mask_mod. Set one that adds its offset to the whole mask's.")


def listed(blocks: Tensor) -> Listing:
    blocks = blocks.to(tshim.int32)
    return blocks.sum(-1, dtype=tshim.int32), blocks.argsort(dim=-1, descending=True, stable=True).to(tshim.int32)


def _marked(counts: Tensor, indices: Tensor, columns: int) -> Tensor:
    is_listed = tshim.arange(indices.size(-1), device=indices.device) < counts.unsqueeze(-1)
    places = indices.long().where(is_listed, columns)
    return indices.new_zeros((*places.shape[:-1], columns + 1), dtype=tshim.bool).scatter(-1, places, True)[..., :-1]


def pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


class BlockMask:
    """A mask function, with tables of the blocks where it must be asked, and of the `full_` ones that it allows whole.

    Make one with `create_block_mask` or `from_kv_blocks`. As in PyTorch, an eager `flex_attention` reads only the
    function, and a compiled one the tables too.
    """

    def __init__(
        self,
        seq_lengths: tuple[int, int],
        kv_num_blocks: Tensor,
        kv_indices: Tensor,
        full_kv_num_blocks: Tensor | None,
        full_kv_indices: Tensor | None,
        q_num_blocks: Tensor | None,
        q_indices: Tensor | None,
        full_q_num_blocks: Tensor | None,
        full_q_indices: Tensor | None,
        BLOCK_SIZE: tuple[int, int] = (DEFAULT_BLOCK_SIZE, DEFAULT_BLOCK_SIZE),
        mask_mod: MaskMod = noop_mask,
    ) -> None:
        self.seq_lengths, self.BLOCK_SIZE, self.mask_mod = seq_lengths, BLOCK_SIZE, mask_mod
        self.kv_num_blocks, self.kv_indices = kv_num_blocks, kv_indices
        self.full_kv_num_blocks, self.full_kv_indices = full_kv_num_blocks, full_kv_indices
        self.q_num_blocks, self.q_indices = q_num_blocks, q_indices
        self.full_q_num_blocks, self.full_q_indices = full_q_num_blocks, full_q_indices

    @classmethod
    def from_kv_blocks(
        cls,
        kv_num_blocks: Tensor,
        kv_indices: Tensor,
        full_kv_num_blocks: Tensor | None = None,
        full_kv_indices: Tensor | None = None,
        BLOCK_SIZE: int | tuple[int, int] = DEFAULT_BLOCK_SIZE,
        mask_mod: MaskMod | None = None,
        seq_lengths: tuple[int, int] | None = None,
        compute_q_blocks: bool = True,
    ) -> Self:
        """From the blocks of keys that each block of queries sees: how many, and which."""
        if kv_indices.dim() < 2:
            raise RuntimeError("BlockMask must have at least 2 dimensions")
        if (full_kv_num_blocks is None) != (full_kv_indices is None):
            raise AssertionError("full_kv_num_blocks and full_kv_indices must be given together")
        size = pair(BLOCK_SIZE)
        seq_lengths = seq_lengths or (kv_indices.size(-2) * size[0], kv_indices.size(-1) * size[1])
        tables = kv_num_blocks, kv_indices, full_kv_num_blocks, full_kv_indices
        mask = cls(seq_lengths, *tables, None, None, None, None, size, mask_mod or noop_mask)
        if compute_q_blocks:
            partial, full = mask._blocks()
            mask.q_num_blocks, mask.q_indices = listed(partial.mT)
            if full_kv_indices is not None:
                mask.full_q_num_blocks, mask.full_q_indices = listed(full.mT)
        return mask

    def _blocks(self) -> tuple[Tensor, Tensor]:
        """The partial and the full blocks, as matrices of flags."""
        columns = max(self.kv_indices.size(-1), -(-self.seq_lengths[1] // self.BLOCK_SIZE[1]))
        partial = _marked(self.kv_num_blocks, self.kv_indices, columns)
        if self.full_kv_num_blocks is None or self.full_kv_indices is None:
            return partial, tshim.zeros_like(partial)
        return partial, _marked(self.full_kv_num_blocks, self.full_kv_indices, columns)

    def _restricted(self, allowed: Tensor) -> Tensor:
        """What the tables make of the positions that the function allows."""
        rows, columns = (
            tshim.arange(length, device=allowed.device) // size
            for length, size in zip(allowed.shape[-2:], self.BLOCK_SIZE, strict=True)
        )
        partial, full = (each.to(allowed.device)[..., rows[:, None], columns] for each in self._blocks())
        return full | (partial & allowed)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.kv_indices.shape[:-2], *self.seq_lengths)

    def numel(self) -> int:
        return math.prod(self.shape)

    def to_dense(self) -> Tensor:
        """A matrix with one entry for each block: 1 if any of it is kept."""
        partial, full = self._blocks()
        return (partial | full).to(tshim.int32)

    def sparsity(self) -> float:
        """The percentage of positions that lie in no kept block."""
        counts = [each.sum().item() for each in (self.kv_num_blocks, self.full_kv_num_blocks) if each is not None]
        return float(100 * (1 - sum(counts) * math.prod(self.BLOCK_SIZE) / self.numel()))

    def __getitem__(self, index: Any) -> Self:
        """Some batches, heads and blocks of queries. No dimension is dropped, and `mask_mod` must be set anew."""
        index = index if isinstance(index, tuple) else (index,)
        kept = tuple(slice(each, each + 1 or None) if isinstance(each, int) else each for each in index)
        tables: Any = [table if (table := getattr(self, name)) is None else table[kept] for name in _TABLES[:4]]
        options = self.BLOCK_SIZE, _sliced_mask_mod, self.seq_lengths, self.q_indices is not None
        return self.from_kv_blocks(tables[0], tables[1], tables[2], tables[3], *options)

    def to(self, device: Any) -> Self:
        """A mask with its tables on the device."""
        moved = copy.copy(self)
        for name in _TABLES:
            if (table := getattr(self, name)) is not None:
                setattr(moved, name, table.to(device))
        return moved

    def to_string(self, grid_size: int | tuple[int, int] = (20, 20), limit: int = 4) -> str:
        """A picture of the first `limit` matrices of blocks, each in at most `grid_size` cells."""
        dense, pictures = self.to_dense(), []
        down, across = (-(-size // most) for size, most in zip(dense.shape[-2:], pair(grid_size), strict=True))
        for number, matrix in enumerate(dense.reshape(-1, *dense.shape[-2:])[:limit]):
            place = tuple(map(int, tshim.unravel_index(tshim.tensor(number), dense.shape[:-2] or (1,))))
            rows = [
                "".join("██" if cell.all() else "░░" if cell.any() else "  " for cell in strip.split(across, 1))
                for strip in matrix.split(down)
            ]
            pictures.append("\n".join([str(place), *rows, ""]))
        return "\n".join(pictures)

    def __repr__(self) -> str:
        return f"BlockMask(shape={self.shape}, sparsity={self.sparsity():.2f}%, \n{self.to_string()})"
