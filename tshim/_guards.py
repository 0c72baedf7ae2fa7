"""What libraries ask about the tracing that PyTorch does with fake tensors. tshim has none."""


def active_fake_mode() -> None:
    return None
