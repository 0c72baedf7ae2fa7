"""`python -m tshim SCRIPT`."""

import sys

from tshim._dropin.launcher import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
