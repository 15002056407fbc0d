"""For any two classifiers f and g, R(f) <= R(g) + P(f differs from g). The last term needs no labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pacbound.format import evaluation
from pacbound.format.certificate import Certificate, DatasetInfo
from pacbound.format.data import identity
from pacbound.format.data.builtin import BUILTIN
from pacbound.format.data.new_examples import prepare_inputs
from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Request
from pacbound.format.data.task import Selection
from pacbound.format.finished.asking import Asking
from pacbound.format.finished.source import Answered, AnswerSchema, open_answers
from pacbound.format.models.network import Classifier
from pacbound.format.priors.base import Prior


@dataclass(frozen=True)
class Compared:
    """The unlabelled examples as the surrogate gets them, its answers, and where the model's differ."""

    x: np.ndarray
    answers: np.ndarray
    differs: np.ndarray
    near_tie: np.ndarray

    @property
    def sha256(self) -> str:
        return identity.fingerprint(identity.digests(self.x, np.zeros(len(self.x))), ordered=False)


def unlabelled_examples(data: Any, data_dir: Any) -> Any:
    """A built-in dataset's name stands for its test images."""
    source: Any = open_source(data, data_dir, Request()) if isinstance(data, str) and data in BUILTIN else None
    return source.test.x if source else data


def ask(model: Asking, info: DatasetInfo, data: Any) -> tuple[Answered, AnswerSchema, np.ndarray]:
    """A finished model's decisions and scores on new data of the form that `info` describes."""
    table: Any = info.preparation if info.kind == "table" else {}
    columns, label = table.get("columns"), table.get("label")
    inputs = columns and tuple(name for name in columns if name not in (label, info.options.get("group")))
    schema = AnswerSchema(classes=info.classes, inputs=inputs, label_at=columns.index(label) if label else None)
    declared = Selection.stored(info.options, "dataset.options").classes
    listed = declared or (info.classes if info.kind in ("builtin", "images") else None)
    source: Any = open_answers(model, listed, data, None, Request(labelled=False))
    return source, schema, source.prepare(schema.form(), np.arange(len(source)))


def compare(model: Asking, surrogate: Classifier, prior: Prior, data: Any, device: Any) -> Compared:
    x = prepare_inputs(prior.data, data, prior.request(prior.model, prior.data.format)).x
    ours = evaluation.predict(surrogate.to(device), x, device)
    decisions = np.split(ask(model, prior.data, data)[2], 2, axis=1)[0]
    theirs = evaluation.predict(np.asarray, decisions, None)
    return Compared(x, ours.classes, theirs.wrong(ours.classes), ours.near_tie | theirs.near_tie)


def undercounted(claim: Certificate, found: Compared) -> list[str]:
    stated = claim.disagreement
    assert stated
    if (stated.sha256, stated.examples) != (found.sha256, len(found.x)):
        return ["These are not the certificate's unlabelled examples: they have another fingerprint."]
    count = int(found.differs.sum())
    return [f"The two models differ on {count:,} examples, not {stated.errors:,}."] * (count > stated.errors)
