"""The operators whose operands autocast converts, for each type of device."""

import enum


class Cast(enum.Enum):
    LOWER = "to the region's 16-bit dtype"
    FULL = "to float32"
    FULL_UNLESS_TOLD = "to float32, unless the call names a dtype"
    FULL_AND_BACK = "to float32, and the floating-point results to the first operand's dtype"
    WIDEST = "to float32 if any operand has it, or else to the region's dtype"
    REFUSED = "the operator is unsafe in 16 bits"


_PRODUCTS = """_convolution addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
    conv_transpose3d linalg_vecdot linear matmul mm prelu scaled_dot_product_attention """
_LOSSES = """binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy_loss hinge_embedding_loss
    huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss nll_loss nll_loss2d
    nll_loss_nd poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss """
# PyTorch makes these from products in the list above. Here each is one kernel.
_BUILT_ON_PRODUCTS = "_sparse_addmm _sparse_mm chain_matmul einsum linalg_matmul linalg_multi_dot "

_CPU = {
    Cast.LOWER: _PRODUCTS + _BUILT_ON_PRODUCTS + "_addmm_activation mkldnn_rnn_layer tensordot",
    Cast.FULL: _LOSSES
    + """adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy cholesky cholesky_inverse
    cholesky_solve ctc_loss fake_quantize_per_tensor_affine fft_fft fft_fft2 fft_fftn fft_hfft fft_ifft fft_ifft2
    fft_ifftn fft_ihfft fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn fractional_max_pool2d
    fractional_max_pool3d geqrf grid_sampler grid_sampler_2d grid_sampler_3d inverse linalg_cholesky linalg_cholesky_ex
    linalg_cond linalg_eig linalg_eigh linalg_eigvals linalg_eigvalsh linalg_householder_product linalg_inv
    linalg_inv_ex linalg_lstsq linalg_matrix_rank linalg_qr linalg_solve linalg_svd linalg_svdvals linalg_tensorinv
    linalg_tensorsolve lu_solve max_pool3d max_unpool2d max_unpool3d multilabel_margin_loss_forward nanquantile orgqr
    ormqr pinverse polar prod qr quantile reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
    replication_pad3d stft svd trace triangular_solve view_as_complex""",
    Cast.FULL_AND_BACK: "nms roi_align",
    Cast.WIDEST: "cat index_copy stack",
}
_CUDA = {
    Cast.LOWER: _PRODUCTS
    + _BUILT_ON_PRODUCTS
    + "addmv addr convolution gru_cell lstm_cell mv rnn_relu_cell rnn_tanh_cell",
    Cast.FULL: _LOSSES
    + """_upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d
    _upsample_nearest_exact3d acos asin cosh cosine_similarity dist erfinv exp expm1 frobenius_norm group_norm
    layer_norm log log10 log1p log2 logsumexp native_layer_norm nuclear_norm pdist pow reciprocal renorm rms_norm rsqrt
    sinh softplus tan upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
    upsample_nearest3d upsample_trilinear3d""",
    Cast.FULL_UNLESS_TOLD: "cumprod cumsum linalg_matrix_norm linalg_vector_norm log_softmax norm prod softmax sum",
    Cast.FULL_AND_BACK: "deform_conv2d nms ps_roi_align ps_roi_pool roi_align roi_pool",
    Cast.WIDEST: "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot",
    Cast.REFUSED: "binary_cross_entropy",
}

_ON_CPU, _ON_ACCELERATORS = (
    {name: cast for cast, names in rules.items() for name in names.split()} for rules in (_CPU, _CUDA)
)


def rule(device_type: str, operator: str) -> Cast | None:
    return (_ON_CPU if device_type == "cpu" else _ON_ACCELERATORS).get(operator)
