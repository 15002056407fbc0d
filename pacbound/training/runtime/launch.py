"""Whether torchrun started this process. This is read from the environment, so it is known before torch is loaded."""

import os


def launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_leader() -> bool:
    return not launched() or os.environ.get("RANK") == "0"
