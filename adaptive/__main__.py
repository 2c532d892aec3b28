"""`python -m adaptive` is the `adaptive` command."""

import sys

from adaptive.cli import main

if __name__ == "__main__":
    sys.exit(main())
