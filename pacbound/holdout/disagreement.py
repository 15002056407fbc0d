"""A model that saw every labelled row: a surrogate is certified, and the two are compared on unlabelled examples."""

from dataclasses import replace

import numpy as np

from pacbound.certifying import Counted
from pacbound.format.certificate import Disagreement
from pacbound.format.claims import disagreement_bound
from pacbound.format.data import identity
from pacbound.format.data.task import Examples
from pacbound.format.finished.asking import Asking
from pacbound.format.finished.disagreement import ask, compare, unlabelled_examples
from pacbound.format.layers.near_ties import spoiling_near_ties
from pacbound.format.support.errors import InputError
from pacbound.guards.dependence import Dependence, refuse_many_repeats
from pacbound.guards.overlap import unusual_overlap
from pacbound.holdout.checking import check_model
from pacbound.holdout.options import DISAGREEMENT_SHARE, NO_GROUPS, CertifyOptions


def with_disagreement(surrogate: Counted, asking: Asking, options: CertifyOptions) -> Counted:
    """The surrogate was chosen by its own bound, before any unlabelled example was read."""
    task, prior, device = surrogate.experiment.task, surrogate.experiment.prior, surrogate.experiment.device
    if task.source.groups is not None:
        raise InputError(NO_GROUPS)
    data = unlabelled_examples(options.unlabelled, options.data_dir)
    source, schema, answers = ask(asking, task.info, data)
    check_model(asking, source, schema, np.arange(len(source)), answers)
    with spoiling_near_ties():
        classifier = surrogate.certificate.message.decoded().classifier(prior)
        found = compare(asking, classifier, prior, data, device)
    labelled = [identity.digests(part.x, np.zeros(len(part))) for part in (task.train, task.prior) if part]
    keys, differs = identity.digests(found.x, np.zeros(len(found.x))), found.differs | found.near_tie
    if shared := unusual_overlap(keys, np.concatenate(labelled)):
        raise InputError(
            f"{shared:,} of the {len(keys):,} unlabelled examples are also among the labelled ones, far more than by "
            "chance. Give examples that the model never saw."
        )
    counts = {"examples": len(keys), "errors": int(differs.sum())}
    stated = Disagreement.model_validate(
        counts | {"model": asking.name, "sha256": found.sha256, "share": DISAGREEMENT_SHARE, "bound": 1}
    )
    claim = surrogate.certificate.model_copy(update={"disagreement": stated})
    stated = stated.model_copy(update={"bound": disagreement_bound(claim)})

    # The unlabelled examples must be independent too. The surrogate's answers stand in for their labels.
    info = task.info.model_copy(update={"name": source.name, "repeats": identity.count_repeats(keys, 0)})
    unlabelled = replace(task, info=info, train=Examples(found.x, found.answers), prior=None, source=source)
    refuse_many_repeats(unlabelled)
    figures = {"n": len(keys), "train_errors": stated.errors, "bound": stated.bound, "class_bounds": None}
    Dependence(unlabelled).check(claim.model_copy(update=figures), differs)
    # Any test error would be the surrogate's, and could be taken for the model's.
    return surrogate.stating(disagreement=stated, test_error=None)
