"""python -m pacbound, which is how torchrun starts it."""

import importlib

if __name__ == "__main__":
    importlib.import_module("pacbound.cli.main").main()
