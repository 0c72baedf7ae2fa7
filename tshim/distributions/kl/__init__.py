"""Kullback-Leibler divergences in closed form."""

from tshim.distributions.kl import across_families, within_families  # noqa: F401
from tshim.distributions.kl.registry import _KL_REGISTRY, kl_divergence, register_kl  # noqa: F401

__all__ = ["kl_divergence", "register_kl"]
