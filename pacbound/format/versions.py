"""What each `format_version` selects. Everything else in this package is the same for all of them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Format:
    version: Literal[1, 2]
    # Tables are tidied before they are read, true is 1, and categories are stored as digests.
    tidies_tables: bool
    # Images keep their depth, are fingerprinted before any resizing, and may lie in folders such as Training.
    inspects_images: bool
    # A hub model's own processor and pooling are used, instead of an imitation.
    uses_own_processors: bool
    # Every data option, the prior's kind and a code for each assumption are stored.
    spells_out: bool
    # A message with no coordinates pays only for its choices, and gets the exact binomial bound.
    holds_out: bool


FORMATS = {1: Format(1, False, False, False, False, False), 2: Format(2, True, True, True, True, True)}
LATEST = FORMATS[2]
