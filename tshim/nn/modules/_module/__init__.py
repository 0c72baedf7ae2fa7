"""The parts of `Module`, one job to a file. `tshim.nn.modules.module` joins them."""
