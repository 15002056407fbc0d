"""Where files that pacbound writes for itself are kept."""

import os
from pathlib import Path

import platformdirs

from pacbound.format.support.paths import as_path

# What a prior's weights are called beside a certificate, by their fingerprint.
PRIOR_WEIGHTS = "prior-{}.safetensors"


def cache_dir() -> Path:
    return as_path(os.environ.get("PACBOUND_CACHE_DIR") or platformdirs.user_cache_dir("pacbound"))
