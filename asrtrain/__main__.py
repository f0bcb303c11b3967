"""The `asrtrain` program."""

import gc
import sys

from asrtrain.cli.main import main


def run() -> None:
    # Importing torch or numba makes a million objects. Searching them for garbage, as they come
    # and again at exit, would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
