"""Running operators: dispatch, kernels, the host lane, the tape and compilation."""
