"""All settings are in pyproject.toml. Its `requires-python` refuses a newer Python too, but cannot say why."""

import sys

from setuptools import setup

if sys.version_info >= (3, 15):
    sys.exit("pacbound needs Python 3.14, because its range coder, constriction, has no build for 3.15 yet.")
setup()
