"""The priors that were tried in a folder. A message pays for its prior's index, which makes the best of all valid.

That holds as long as no index ever stands for two priors. So entries are only appended, and each is pinned to the
fingerprints of the first prior that is built for it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from pacbound import files
from pacbound.format.certificate import DatasetInfo, PriorInfo
from pacbound.format.names import is_built_in
from pacbound.format.priors import user
from pacbound.format.priors.language import OwnCausal
from pacbound.format.priors.weights import read_weights, weights_of, weights_sha256
from pacbound.format.support.errors import InputError
from pacbound.guards import tracing
from pacbound.priors.options import PriorOptions

LEDGER = "priors.json"
# How a prior is made, as JSON. It is known before any training.
Recipe = dict[str, Any]


def recipe(options: PriorOptions, data: DatasetInfo) -> Recipe:
    own = options.own_projector
    return _model_recipe(options, data) | ({} if own is None else {"projector": tracing.projector_fingerprint(own)})


def _model_recipe(options: PriorOptions, data: DatasetInfo) -> Recipe:
    if options.kind in ("seeded", "tokenizer"):
        # The message names a built-in model and its seed, and pays for both.
        return {"model": "built-in"}
    made: Recipe = {"model": options.model}
    if options.kind == "causal":
        prior = OwnCausal(data, options.reader)
        return {"architecture": tracing.fingerprint(prior.module, user.probe(prior.plain))}
    if options.kind in ("hub", "causal-hub"):
        return made | {"classifier": options.tune == "none"}
    if not (options.model is None or is_built_in(options.model) or options.kind == "fitted"):
        network = user.instantiate(options.model, data)
        made = {"architecture": tracing.fingerprint(network, user.probe(data))}
    if options.kind == "weights":
        file = options.prior_weights
        made["weights"] = weights_sha256(read_weights(file) if file else weights_of(network))
    if options.prior_fraction:
        made |= {"data": data.sha256, "fraction": options.prior_fraction, "seed": options.seed}
        made |= {"bottleneck": options.bottleneck and list(options.bottleneck)}
    return made


class Ledger:
    """Safe to use from several processes at once."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / LEDGER

    def reserve(self, recipe: Recipe) -> int:
        """Called in the grid's order before the points run, so that no index depends on which job is quicker."""
        with self._entries() as entries:
            if not any(entry["recipe"] == recipe for entry in entries):
                entries.append({"recipe": recipe, "built": None})
            return [entry["recipe"] for entry in entries].index(recipe)

    def index(self, recipe: Recipe, info: PriorInfo | None, architecture: str) -> int:
        """If a recipe gives other weights than before, as training on other hardware may, that is another prior."""
        kept = {"model_sha256", "weights_sha256", "options"}
        built = info.model_dump(mode="json", include=kept) if info else {}
        pinned = {"recipe": recipe, "built": built | {"architecture": architecture}}
        with self._entries() as entries:
            if pinned not in entries:
                if (reserved := {"recipe": recipe, "built": None}) in entries:
                    entries[entries.index(reserved)] = pinned
                else:
                    entries.append(pinned)
            return entries.index(pinned)

    def __len__(self) -> int:
        return len(self._read())

    @contextmanager
    def _entries(self) -> Iterator[list[Recipe]]:
        with filelock.FileLock(self.path.with_name(".priors.lock")):
            before = self._read()
            entries = list(before)
            yield entries
            if entries != before:
                files.write_text(self.path, json.dumps(entries, indent=2) + "\n")

    def _read(self) -> list[Recipe]:
        try:
            entries = json.loads(self.path.read_bytes()) if self.path.exists() else []
            return [{"recipe": entry["recipe"], "built": entry["built"]} for entry in entries]
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{self.path} is damaged, and without it no further point can pay for its prior. "
                "Restore it, or choose another --out."
            ) from error
