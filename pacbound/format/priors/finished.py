"""A model that was finished before the certified examples were seen, or a column of its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pacbound.format.assumptions import Assumptions
from pacbound.format.certificate import Certificate, DatasetInfo, ProbeOutputs
from pacbound.format.data.source import Request
from pacbound.format.data.task import Selection
from pacbound.format.evaluation import Function
from pacbound.format.finished.answers import ReadingColumns
from pacbound.format.finished.source import open_answers
from pacbound.format.loss_groups import OF_CHANCES
from pacbound.format.priors.base import Given, Prior
from pacbound.format.support.errors import InputError
from pacbound.format.versions import Format


@dataclass(frozen=True)
class _Half:
    """The data is read as the model's decisions and then its scores, so a classifier only picks one of the two.

    It stands for a `Classifier`, but has no weights, and so runs on arrays as well as on tensors.
    """

    which: int
    steps: tuple[Function, ...] = ()
    stem = None

    def __call__(self, x: Any) -> Any:
        x = x.reshape(len(x), 2, -1)[:, int(self.which)]
        for step in self.steps:
            x = step(x)
        return x

    def then(self, step: Function) -> Self:
        return replace(self, steps=(*self.steps, step))

    def to(self, device: Any) -> Self:
        return self

    @property
    def body(self) -> Self:
        return self


@dataclass(frozen=True)
class Deployed:
    """A way to answers, and the names of its outputs if the user listed them."""

    asking: Any
    classes: Sequence[str] | None
    loss: str | None = None


class Finished(Prior):
    """`options` say why the model is taken to be fresh, and are otherwise the author's notes."""

    kind, setting, complete = "finished", "held-out", True

    def __init__(self, data: DatasetInfo, model: Deployed, options: dict[str, Any]) -> None:
        super().__init__(data, model)
        self.options = options

    @classmethod
    def stored(cls, claim: Certificate, given: Given) -> Self:
        assert claim.prior
        return cls(claim.dataset, given.model, claim.prior.options)

    @classmethod
    def deployed(cls, claim: Certificate, given: Given) -> Deployed:
        """What the caller has named, opened once for both reading the data and making the prior."""
        assert claim.prior
        options = Selection.stored(claim.dataset.options, "dataset.options")
        return Deployed(cls._asking(claim, given.model), options.classes, options.loss)

    @classmethod
    def _asking(cls, claim: Certificate, model: Any) -> Any:
        from pacbound.format.finished.asking import Asking

        return Asking(model, next((each.column for each in claim.claims if each.column), None))

    @classmethod
    def request(cls, model: Deployed, rules: Format) -> Request:
        return Request(format=rules, opener=partial(open_answers, model.asking, model.classes, loss=model.loss))

    def unchanged(self) -> Any:
        return _Half(self.model.loss in OF_CHANCES)

    def scores(self) -> Any:
        return _Half(1)

    def identity(self) -> dict[str, Any]:
        return {"options": self.options}

    def assumptions(self) -> Assumptions:
        if self.data.options.get("prior_fraction"):
            return {"architecture": None, "split-weights": None}
        return {"trained-on": str(source)} if (source := self.options.get("trained_on")) else {"fresh": None}

    def mean_outputs(self, x: np.ndarray) -> ProbeOutputs:
        """A model is known again by its mean decisions and scores on the certified examples, in any order."""
        means = np.nanmean(np.exp(x) if self.data.classes else x, axis=0, dtype=np.float64).reshape(2, -1)[:, :8]
        return tuple(tuple(float(f"{value:.6g}") for value in np.nan_to_num(row)) for row in means)


class AnswerColumns(Finished):
    kind = "predictions"

    @classmethod
    def _asking(cls, claim: Certificate, model: Any) -> Any:
        assert claim.prior
        names = (claim.prior.options.get(name) for name in ("prediction", "score", "positive"))
        columns = ReadingColumns(*(None if name is None else str(name) for name in names))
        if claim.model != columns.name:
            raise InputError("The certificate is damaged: it rests on a column of answers, but names a model.")
        if model is not claim.model:
            raise InputError("This certificate rests on a column of answers, and runs no model. Leave out --model.")
        return columns

    def assumptions(self) -> Assumptions:
        return {"predictions": self.model.asking.prediction or self.model.asking.score} | super().assumptions()
