"""Running kernels whose sizes keep changing on padded arrays, so that many sizes share one program."""
