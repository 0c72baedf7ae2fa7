"""A regular package, or the `tests` that some libraries install by mistake would be imported in its place."""
