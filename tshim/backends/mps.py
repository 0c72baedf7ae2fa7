"""Apple's GPUs, which tshim does not use."""

from tshim.mps import is_available

is_built = is_available
