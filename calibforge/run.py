"""`python -m calibforge.run` is `calibforge run`."""

import sys

from calibforge.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]], prog_name="calibforge")
