"""The schema of a function, from its annotations."""

from tshim.library import infer_schema as infer_schema
