"""The operators whose `out=` argument follows another rule than "compute, then cast into it"."""

# The result is computed in the dtype of `out`.
ACCUMULATES = frozenset("cumprod cumsum mean nanmean nansum prod sum".split())

# `out` must have the result's dtype.
NEVER_CASTS = frozenset(
    """amax amin aminmax argmax argmin argsort bucketize cummax cummin gather histc index_select isin kthvalue
    linalg_vector_norm logcumsumexp masked_select median mode msort nanmedian nanquantile quantile renorm searchsorted
    sort take topk""".split()
)

# The inputs are read out of order, so `out` may not overlap one.
DISJOINT = frozenset("cat gather index_select masked_select take".split())
