"""Picking a threshold. The message pays for the choice, so any way of making it is sound."""

from functools import partial

import numpy as np
import scipy

from pacbound.certifying import counted
from pacbound.format import evaluation
from pacbound.format.certificate import Claim
from pacbound.format.claims import MONOTONE
from pacbound.format.messages.threshold import THRESHOLDS, at_threshold
from pacbound.training.case import Case
from pacbound.training.encoding import encode_threshold


def best_threshold(experiment: Case, share: float) -> str:
    """The message with the fewest errors among those that meet the most requirements."""
    task, device, scores = experiment.task, experiment.device, experiment.prior.scores()
    # The first claims are about the positive class.
    positive = task.info.classes.index(experiment.claims[0].of)
    asked = [claim for claim in experiment.claims[:3] if claim.metric in experiment.required]
    logits = evaluation.run(scores.body.to(device), experiment.features_of(scores.stem, task.train.x), device, "")
    # NumPy finds the largest of a few columns much sooner if each column is contiguous.
    logits = np.asfortranarray(logits)
    # Few of the thresholds lie among the scores, and those between two neighbouring scores all do the same.
    odds = np.sort(logits[:, positive] - scipy.special.logsumexp(np.delete(logits, positive, axis=1), axis=1))
    cuts = np.searchsorted(odds, THRESHOLDS)
    places = [int(np.median(np.flatnonzero(cuts == cut))) for cut in np.unique(cuts)]

    def badness(place: int) -> tuple[int, int, int]:
        found = evaluation.predict(partial(at_threshold, positive, float(THRESHOLDS[place])), logits, None)
        errors = int((found.wrong(task.train.y) | found.near_tie).sum())
        rates = [counted(claim, task, found.classes, found.near_tie) for claim in asked]
        if "error" in experiment.required:
            rest = 1 - sum(claim.share for claim in experiment.claims)
            rates.append(Claim(metric="error", of="", share=rest, examples=len(logits), errors=errors))
        failing = missing = 0
        for rate in rates:
            limit, choices = experiment.required[rate.metric], 1 if rate.metric in MONOTONE else len(THRESHOLDS)
            failing += bool(
                scipy.special.bdtr(rate.errors, rate.examples, limit) > experiment.delta * share * rate.share / choices
            )
            missing += rate.errors > limit * rate.examples / 2
        return failing, missing * bool(failing), errors

    return encode_threshold(experiment.opening, positive, min(places, key=badness))
