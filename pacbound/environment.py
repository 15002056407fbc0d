"""What a certificate was made with, for whoever has to find out why another machine disagrees."""

import platform
import sys
from importlib.metadata import version
from typing import Any

# Those that read data or define a model are named only if they were loaded.
_MODULES = ("torch", "numpy", "PIL", "duckdb", "datasets", "transformers", "timm", "torchvision")


def describe(device: Any) -> dict[str, str]:
    return {
        **{package: version(package) for package in ("pacbound", "constriction")},
        **{name: str(found) for name in _MODULES if (found := getattr(sys.modules.get(name), "__version__", None))},
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "device": sys.modules["torch"].cuda.get_device_name(device) if device and device.type == "cuda" else "cpu",
    }
