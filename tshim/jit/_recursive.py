"""The TorchScript compiler's cache of module types, which libraries clear. tshim puts nothing in it."""


class ConcreteTypeStore:
    def __init__(self) -> None:
        self.type_store: dict[type, object] = {}


concrete_type_store = ConcreteTypeStore()
