"""Graph-mode quantization is not implemented. This has the operators that other packages take from it."""
