"""The functions that are an operator and nothing more."""

from tshim._registry import aten

__all__ = [
    "bilinear",
    "cosine_similarity",
    "linear",
    "one_hot",
    "pairwise_distance",
    "pdist",
    "scaled_dot_product_attention",
]

bilinear = aten.bilinear
cosine_similarity = aten.cosine_similarity
linear = aten.linear
one_hot = aten.one_hot
pairwise_distance = aten.pairwise_distance
pdist = aten.pdist
scaled_dot_product_attention = aten.scaled_dot_product_attention
