"""All other operators, written with those of `_core` and `_layers`."""

from tshim.onnx._decompositions import arithmetic, creation, indexing, layers, reductions, shapes  # noqa: F401
from tshim.onnx._table import RULES, rules

_SYNONYMS = """absolute=abs arccos=acos arcsin=asin arctan=atan arctan2=atan2 clip=clamp divide=div true_divide=div
multiply=mul subtract=sub negative=neg greater=gt greater_equal=ge less=lt less_equal=le not_equal=ne fix=trunc sgn=sign
special_expit=sigmoid special_erf=erf"""
rules({name: RULES[other] for name, other in (pair.split("=") for pair in _SYNONYMS.split())})
