"""What libraries read and clear of the TorchScript compiler's state. tshim compiles no class, so it stays empty."""

_enabled = True
_script_classes: dict[type, object] = {}
