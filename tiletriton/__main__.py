"""`python -m tiletriton` is the `tiletriton` command."""

import sys

from tiletriton.cli import main

if __name__ == "__main__":
    sys.exit(main())
