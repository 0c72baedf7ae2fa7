"""`tshim.compile`: programs made from traces, and the choice among them on each call.

`compile` skips a function's Python only where it can prove that safe. Otherwise it calls the function, and the queue
fuses its runs at their second sight.

1. A witness follows the first call instruction by instruction, with `sys.settrace`, and adds each global, attribute and
   import to the call's scope just before it is used. For one instruction `getattr` and its kin are swapped for twins
   that report their argument, since Python shows a trace function no operands.
2. A walk finds the reached state: all that those names lead to, from the function and its arguments. It lists the
   tensors and the places that hold values, and puts everything else in a key. `tracing/trust.py` is the allow-list.
   Anything off it ends the trace before it is used, so that no effect happens twice.
3. The trace has a stand-in for each of those tensors, on a storage called a region. The stand-ins are in its own table,
   so other threads go on using the real tensors. A region becomes an input when it is first read. The tape and the
   optimizer are traced like any other code. Float arguments and the floats of `param_groups` are inputs too; if Python
   branches on one, the branch becomes a guard.
4. What happens only once runs outside the trace: an import, a miss of an `lru_cache`, the making of an optimizer's
   state. An eager first call would do those too, but its kernels take about as long to compile as the whole program.
5. The outcome has recipes for what was returned and for the places that were rebound. Those places are then restored.
6. Each call guards the reached state by identity, finds its program by key, runs it with the written regions donated,
   and acts the outcome out. A guard holds instances weakly, and is dropped before a full collection of garbage.

A custom operator that reads values cuts the program in two (`tracing/pauses.py`), since `jax.pure_callback` can
deadlock.

A result that requires grad keeps the traced tape, which is compiled as one more program at the first backward pass. If
a hook or `autograd.grad` asks about an output that others came from, a further program gives its whole gradient. The
checks on values in a program make one report. If one has failed, the donated buffers come back unchanged. On the CPU
the function then runs eagerly, which raises the error from the right line, and on an accelerator the flag takes it.
"""
