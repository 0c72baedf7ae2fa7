"""Whether `empty` and its kin must give known values. In tshim they always give zeros, whatever this says."""

fill_uninitialized_memory = True
