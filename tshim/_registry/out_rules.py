"""The operators whose `out=` argument follows another rule than "compute, then cast into it"."""

# The result is computed in the dtype of `out`.
ACCUMULATES = frozenset("cumprod cumsum mean nanmean nansum prod sum".split())

# `out` must have the result's dtype.
NEVER_CASTS = frozenset(
    """_native_batch_norm_legit addbmm addmm addmv alias_copy amax amin aminmax argmax argmin argsort
    as_strided_copy avg_pool2d avg_pool3d baddbmm bitwise_not bmm bucketize ceil complex conj_physical cross
    cummax cummin diag diagonal_copy dot expand_copy float_power floor frac frexp gather gelu hardshrink
    heaviside histc histogram index_add index_copy index_reduce index_select isin isneginf isposinf kthvalue
    linalg_cholesky linalg_cholesky_ex linalg_cross linalg_det linalg_eigh linalg_eigvalsh linalg_inv
    linalg_inv_ex linalg_ldl_factor linalg_ldl_factor_ex linalg_ldl_solve linalg_lu linalg_lu_factor
    linalg_lu_factor_ex linalg_lu_solve linalg_matrix_norm linalg_multi_dot linalg_norm linalg_qr
    linalg_slogdet linalg_solve linalg_solve_ex linalg_solve_triangular linalg_svdvals linalg_vecdot
    linalg_vector_norm linear log_sigmoid log_softmax logcumsumexp lu_solve lu_unpack masked_select matmul
    median mm mode msort multinomial mv nan_to_num nanmedian nanquantile narrow_copy native_batch_norm neg
    nonzero norm ormqr permute_copy polar qr quantile renorm round scatter scatter_add scatter_reduce
    searchsorted sgn sign signbit slice_scatter softmax softplus softshrink sort split_with_sizes_copy
    squeeze_copy t_copy take take_along_dim tensordot topk transpose_copy triangular_solve tril triu trunc
    unbind_copy unfold_copy unsqueeze_copy vdot view_copy where""".split()
)

# The inputs are read out of order, so `out` may not overlap one.
DISJOINT = frozenset("cat cross gather index_select linalg_cross masked_select take take_along_dim".split())
