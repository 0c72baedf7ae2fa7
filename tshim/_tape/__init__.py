"""Autograd: a graph of nodes whose backward passes come from `jax.vjp`.

A plan that meets a tensor which requires grad records a node. The node's backward is another plan, `jax.vjp` of the
same function, so higher derivatives are recorded like any operator. It recomputes what it needs of the forward pass
rather than keep `jax.vjp`'s residuals, which would copy both operands of each matmul. `shortcuts.py` spares it the
results that PyTorch keeps, such as a sort's order, and any gradient that is just part of the one that it was given.

The node keeps only the operands that its backward jaxpr reads. Those that PyTorch saves carry a version check, so the
same programs raise; the others are kept as snapshots, so no other program does. A write through a view is a functional
update of its base.

`func` applies JAX's transforms to each operator rather than to the whole function. That way a transformed function can
branch on values, its kernels are cached across calls, and `detach`, hooks and custom functions need no second
implementation, although JAX cannot see the tape.

- `grad`, `vjp`: The tape, with stand-ins for the arguments.
- `jvp`, `forward_ad`: Each plan also runs its `jax.jvp`, on tangents kept beside the tensors.
- `vmap`: A tensor has one sample's geometry, and its storage the whole batch. A plan that meets one runs under
  `jax.vmap`.
- `checkpoint`: One node replaces the region's graph, and runs the region again in backward.

Where JAX must see a whole function (`cond`, `scan`, `interop.functionalize`), `_capture/tracing/pure.py` traces it
together with its backward pass on the tape, and gives that to JAX as a `custom_vjp`.
"""
