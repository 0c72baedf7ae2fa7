"""What mask functions under `vmap` are wrapped in."""

import contextlib


class TransformGetItemToIndex(contextlib.nullcontext[None]):
    """Makes a subscript by a 0-d tensor a gather, which `vmap` can batch. In tshim it always is one."""
