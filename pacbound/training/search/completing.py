"""From a plan with gaps to a complete one. What is trained on the way stays in the checkpoints."""

import itertools
from functools import partial
from typing import Any

from pacbound.format.models import MODELS
from pacbound.format.support.errors import InputError
from pacbound.training.experiment import Experiment
from pacbound.training.head.problem import HeadProblem
from pacbound.training.network.language import LanguageProblem
from pacbound.training.network.problem import NetworkProblem
from pacbound.training.options import Plan
from pacbound.training.quantizers import QUANTIZERS
from pacbound.training.quantizers.base import quantizer_kind
from pacbound.training.quantizers.codebook import DEFAULT_LEVELS
from pacbound.training.quantizers.own import own_quantizer
from pacbound.training.quantizers.tree import ONLY_HEADS
from pacbound.training.search.climbing import score
from pacbound.training.search.strategies import HeadSearch, LanguageSearch, NetworkSearch, Search

# A model is searched further only if its first forecast is within this factor of the best.
_CONTENDER = 1.25
_SEARCHES: dict[type, type[Search]] = {
    HeadProblem: HeadSearch,
    NetworkProblem: NetworkSearch,
    LanguageProblem: LanguageSearch,
}


def complete(experiment: Experiment, given: Plan) -> Plan:
    """A plan with a model, a dimension and a quantizer."""
    entries = []
    for model in _models(experiment, given):
        plan = _with_defaults(experiment, given.but(model=model))
        kind = experiment.survey(plan.subspace)[0]
        if plan.quantizing.quantizer == "tree" and kind is not HeadProblem:
            continue
        search = _SEARCHES[kind](experiment, given)
        entries.append((search, search.start(plan)))
    if not entries:
        raise InputError(ONLY_HEADS)
    # Of several models, those too small for the user's dimension drop out. If all are, the first says so.
    entries = [entry for entry in entries if _is_large_enough(experiment, entry[1])] or entries[:1]
    if len(entries) > 1:
        forecasts = [search.forecast(start) for search, start in entries]
        entries = list(itertools.compress(entries, (value <= _CONTENDER * min(forecasts) for value in forecasts)))
    found = [search.finish(start) for search, start in entries]
    return found[0] if len(found) == 1 else min(found, key=partial(score, experiment))


def _models(experiment: Experiment, given: Plan) -> list[Any]:
    subspace, quick, axes = given.subspace, given.training.effort == "quick", len(experiment.task.info.input_shape)
    if subspace.model is not None or experiment.declares_model:
        return [subspace.model]
    if subspace.projector == "conv-filters":
        return ["cnn"]
    if axes == 3:
        # Wavelets look for structure among neighbouring pixels, which not every array has.
        return ["scattering"] if quick or subspace.model_options else ["scattering", "linear"]
    return ["linear", *["additive"] * (axes == 1), *["mlp"] * (not quick)]


def _with_defaults(experiment: Experiment, plan: Plan) -> Plan:
    subspace, levels = plan.subspace, plan.quantizing.levels
    quantizer = plan.quantizing.quantizer or ("kmeans" if levels else "lattice")
    plan = plan.but(quantizer=quantizer if quantizer in list(QUANTIZERS.kinds) else own_quantizer(quantizer))
    if quantizer_kind(plan.quantizing).searched == "levels":
        plan = plan.but(levels=levels or DEFAULT_LEVELS)
    if experiment.declares_model:
        return plan
    known = MODELS.kinds[subspace.model].options
    if unknown := set(subspace.model_options) - set(known):
        raise InputError(f"{subspace.model} has no option {min(unknown)!r}. It has: {', '.join(known) or 'none'}.")
    if "size" in known:
        small = plan.training.effort == "quick" and _is_large_enough(experiment, plan)
        plan = plan.but(model_options={"size": int(not small)} | subspace.model_options)
    return plan


def _is_large_enough(experiment: Experiment, plan: Plan) -> bool:
    return (plan.subspace.dim or 0) < experiment.survey(plan.subspace)[1].stop
