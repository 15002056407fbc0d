"""The pacbound command. It is also `python -m pacbound`, which is how torchrun starts it."""

import importlib
import sys


def main() -> None:
    # Ctrl-C can come while the libraries are still being imported.
    try:
        importlib.import_module("pacbound.cli.main").main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
