"""Counting operations is not implemented."""

from tshim._placeholders import declare

declare(__name__, "", {"": "FlopCounterMode register_flop_formula"})
