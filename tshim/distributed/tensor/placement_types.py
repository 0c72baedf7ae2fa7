"""What one dimension of a mesh does with a tensor."""

import dataclasses
from collections.abc import Sequence

from tshim._parallel.sharding.layouts import LogicalMesh, Splits
from tshim._parallel.sharding.pieces import REDUCTIONS

__all__ = ["Partial", "Placement", "Replicate", "Shard"]


class Placement:
    """The base of Shard, Replicate and Partial."""

    def is_shard(self, dim: int | None = None) -> bool:
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicate(self) -> bool:
        return isinstance(self, Replicate)

    def is_partial(self, reduce_op: str | None = None) -> bool:
        return isinstance(self, Partial) and reduce_op in (None, self.reduce_op)


@dataclasses.dataclass(frozen=True)
class Shard(Placement):
    """Each rank holds one chunk of the dimension `dim`."""

    dim: int

    def __str__(self) -> str:
        return f"S({self.dim})"

    @staticmethod
    def local_shard_size_and_offset(curr_local_size: int, num_chunks: int, rank: int) -> tuple[int, int]:
        """The length and the start of a rank's chunk. The last chunks may be short, or empty."""
        chunk = -(-curr_local_size // num_chunks)
        start = min(chunk * rank, curr_local_size)
        return min(chunk, curr_local_size - start), start

    _local_shard_size_and_offset = local_shard_size_and_offset


@dataclasses.dataclass(frozen=True, repr=False)
class _StridedShard(Placement):
    """Each rank holds a chunk of a chunk: later dimensions of the mesh have already cut `dim` in `split_factor`."""

    dim: int
    split_factor: int = dataclasses.field(kw_only=True)

    def __repr__(self) -> str:
        return f"_StridedShard(dim={self.dim}, sf={self.split_factor})"


@dataclasses.dataclass(frozen=True)
class Replicate(Placement):
    """Each rank holds everything."""

    def __str__(self) -> str:
        return "R"


@dataclasses.dataclass(frozen=True, repr=False)
class Partial(Placement):
    """Each rank holds one term of a reduction. tshim does the reduction at once, which leaves Replicate."""

    reduce_op: str = "sum"

    def __post_init__(self) -> None:
        if self.reduce_op not in REDUCTIONS:
            raise ValueError(f"reduce_op must be one of {REDUCTIONS}, not {self.reduce_op!r}")

    def __repr__(self) -> str:
        return f"Partial({self.reduce_op})"

    def __str__(self) -> str:
        return f"P({self.reduce_op})"


def _splits_of(placements: Sequence[Placement] | None, mesh: LogicalMesh, ndim: int) -> Splits:
    """The runtime's form of checked placements. None means Replicate throughout."""
    if placements is None:
        return ()
    if len(placements) != len(mesh._sizes):
        raise ValueError(
            f"`placements` must have the same length as `device_mesh.ndim`: {len(placements)} and {len(mesh._sizes)}"
        )
    splits = []
    for mesh_dim, placement in enumerate(placements):
        if not isinstance(placement, Placement):
            raise TypeError(f"a placement is Shard(dim), Replicate() or Partial(), not {placement!r}")
        if isinstance(placement, (Shard, _StridedShard)):
            if not -ndim <= placement.dim < ndim:
                raise AssertionError(f"Sharding dim {placement.dim} greater than tensor ndim {ndim}")
            splits.append((mesh_dim, placement.dim % ndim))
    return tuple(sorted(splits, key=lambda split: type(placements[split[0]]) is _StridedShard))


def _partials_of(placements: Sequence[Placement] | None) -> dict[int, str]:
    return {n: each.reduce_op for n, each in enumerate(placements or ()) if isinstance(each, Partial)}


def _placements_of(splits: Splits, mesh: LogicalMesh) -> tuple[Placement, ...]:
    found: list[Placement] = [Replicate()] * len(mesh._sizes)
    for position, (mesh_dim, dim) in enumerate(splits):
        factor = 1
        for earlier, cut in splits[:position]:
            factor *= mesh._sizes[earlier] if cut == dim and earlier > mesh_dim else 1
        found[mesh_dim] = Shard(dim) if factor == 1 else _StridedShard(dim, split_factor=factor)
    return tuple(found)
