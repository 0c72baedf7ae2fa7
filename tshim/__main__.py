"""`python -m tshim SCRIPT`, and the `tshim` command for where it is not on the path."""

import os
import sys

from tshim._dropin import command, launcher


def _is_program(path: str) -> bool:
    return os.path.isfile(path) or os.path.isfile(os.path.join(path, "__main__.py"))


if __name__ == "__main__":
    _arguments = sys.argv[1:]
    _is_command = _arguments and _arguments[0] in (*command.COMMANDS, "--version") and not _is_program(_arguments[0])
    sys.exit((command if _is_command else launcher).main(_arguments))
