"""Examples as a finished model's answers to them. The fingerprint is of the examples, as they were given."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from pacbound.format.data.arrays import Arrays
from pacbound.format.data.class_names import label_name, label_text
from pacbound.format.data.opening import open_source
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.data.tables.source import TableSource
from pacbound.format.finished.answers import Answers, ReadingColumns
from pacbound.format.loss_groups import OF_CHANCES, OF_NUMBERS
from pacbound.format.support import progress, storage
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.format.support.records import Count, Record

# The lowest logit that a model's score is given, and that of a class for which the model has no output.
_LOWEST, _ABSENT = -30.0, -1e9
_PICTURES, _VALUES = 32, 1 << 22


class AnswerSchema(Record):
    classes: tuple[str, ...]
    # For a table: the columns that the model is given, and where the label stood among them.
    inputs: tuple[str, ...] | None = None
    label_at: Count | None = None

    def form(self) -> Form:
        """What decides the answer, and then the scores. Each has a place for every class and one for any other."""
        return Form((2 * max(len(self.classes), 1) + 2,), "float32", self.model_dump(mode="json"))


def as_table(dataset: Any) -> tuple[Any, bool]:
    """A list of texts becomes a table of one column. The second result says whether that happened."""
    x, *rest = dataset if isinstance(dataset, tuple) else (dataset,)
    listed = isinstance(x, list | np.ndarray) or (hasattr(x, "iloc") and x.ndim == 1)
    if not (listed and len(x) and isinstance(next(iter(x)), str)):
        return dataset, False
    import pandas as pd

    frame = pd.DataFrame({"text": list(x)})
    return (frame, *rest) if rest else frame, True


def open_answers(
    model: Any, declared: Sequence[str] | None, dataset: Any, data_dir: Any, request: Request, loss: str | None = None
) -> Source:
    dataset, texts = as_table(dataset)
    inner = open_source(dataset, data_dir, replace(request, form=None, rescale=False))
    kind = Estimated if loss in OF_NUMBERS else Answered
    source = kind(inner, model, declared, texts)
    source.test = kind(inner.test, model, declared, texts) if inner.test else None
    if loss in OF_CHANCES and not (declared or inner.classes):
        raise InputError(f"--loss {loss} depends on which classes there are, so list them with --classes.")
    source.needs_chances = loss in OF_CHANCES
    return source


class Answered(Source):
    needs_chances = _asked = False

    def __init__(self, inner: Any, model: Any, declared: Sequence[str] | None, texts: bool) -> None:
        self.inner, self.model, self._texts, self.needs_split = inner, model, texts, False
        for name in ("name", "kind", "groups", "has_columns", "assumptions"):
            setattr(self, name, getattr(inner, name))
        self.labels = np.fromiter(map(cache(partial(label_name, inner)), inner.labels.tolist()), object)
        # These are in the order of the model's outputs.
        self._listed = tuple(map(label_text, declared or inner.classes or ()))
        known = [label_text(name) for name in getattr(getattr(model, "model", None), "classes_", ())]
        self._by_index = _counts_along(known, self._listed)
        # An answer is compared with a label by name, so this list shapes no classifier and may come from any row.
        names = set(self.labels.tolist())
        spelt = set(map(_folded, names))
        names |= {name for name in known if _folded(name) not in spelt}
        self.classes = self._listed or tuple(sorted(names, key=lambda name: (len(name) * name.isdecimal(), name)))
        if isinstance(inner, TableSource):
            self.column = inner.column
            # A model gets the table as pandas reads it, and every row has a say in that.
            if not isinstance(model, ReadingColumns):
                self.assumptions = inner.assumptions | {"column-types": None}
        elif isinstance(model, ReadingColumns):
            raise InputError(f"--prediction names a column, but {self.name} is not a table.")

    def __len__(self) -> int:
        return len(self.inner)

    def row_name(self, row: int) -> str:
        return self.inner.row_name(row)

    def contents(self, sample: np.ndarray) -> np.ndarray:
        return self.inner.contents(sample if len(sample) else np.arange(len(self)))

    def fit(self, rows: np.ndarray) -> Form:
        table = self.inner if isinstance(self.inner, TableSource) else None
        place = table.filled.index(table.label) if table and table.label else None
        return AnswerSchema(classes=self.classes or (), inputs=table and table.inputs, label_at=place).form()  # type: ignore[arg-type]

    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        schema = form.read(AnswerSchema)
        out = storage.allocate((len(rows), *schema.form().input_shape), np.float32, self.name)
        width = self.inner.x[0].size if isinstance(self.inner, Arrays) else len(schema.inputs or ())
        size = max(1, _VALUES // max(width, out.shape[1])) if width else _PICTURES
        for start in progress.track(range(0, len(rows), size), "Asking the model"):
            out[start : start + size] = self._ask(schema, rows[start : start + size])
        return out

    def identities(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        if isinstance(self.inner, Arrays):
            return self.inner.x[rows]
        if not isinstance(self.inner, TableSource):
            return self.inner.identities(rows, x)
        digests = self.inner.digests(list(map(self.inner.filled.index, self.inner.inputs)))[rows]
        # Rows of predictions are often equal, and their examples are not. So their order is pinned too.
        numbers = rows.astype("<i8")[:, None].view(np.uint8)
        return np.hstack([digests, numbers]) if isinstance(self.model, ReadingColumns) else digests

    def inputs(self, schema: AnswerSchema, rows: np.ndarray) -> Any:
        """These rows as a model gets them."""
        if isinstance(self.inner, Arrays):
            return self.inner.given[rows]
        if not isinstance(self.inner, TableSource):
            return self.inner.pictures(rows)
        frame = self._frame.iloc[rows, self._places(schema)]
        return frame.iloc[:, 0].tolist() if self._texts else frame

    @cached_property
    def _frame(self) -> Any:
        return self.inner.frame()

    def _places(self, schema: AnswerSchema) -> list[int]:
        names, wanted = self.inner.filled, schema.inputs or ()
        if self.inner.named and set(wanted) <= set(names):
            return list(map(names.index, wanted))
        places = [at for at in range(len(names)) if len(names) == len(wanted) or at != schema.label_at]
        if len(places) != len(wanted) or (self.inner.named and not self._texts):
            raise InputError(f"{self.name} lacks some of the certified table's columns: {listing(wanted, 40)}.")
        return places

    def _named(self, answer: Any) -> str:
        text = label_text(answer)
        counts = self._by_index and text.isdecimal() and int(text) < len(self._listed)
        return self._listed[int(text)] if counts else text

    def _outputs(self, answers: Answers, classes: Sequence[str]) -> Sequence[str] | None:
        """The class of each column of scores, if that is known."""
        if answers.scores is None:
            return None
        count, named = answers.scores.shape[1], [self._named(name) for name in answers.names or ()]
        numbers = [str(number) for number in range(count)]
        names, found = {*map(_folded, named)}, {*map(_folded, classes)}
        # Classes that nobody listed come from the certified rows, which may not choose between two classifiers. If no
        # label could be read in both ways, there is only one: an output stands for its name and for its number.
        if answers.numbered and not self._listed and found & {*numbers} - names and names & {*found, *numbers}:
            raise InputError(
                f"The labels ({listing(classes)}) could be the numbers of the outputs of {self.model.name}, or their "
                f"names ({listing(named)}). Spell every label as one of those names."
            )
        if named and (not answers.numbered or names & found):
            return named
        if len(self._listed) == count:
            return self._listed
        if found <= {*numbers}:
            return numbers
        if answers.labels is None:
            raise InputError(
                f"{self.model.name} has {count} outputs ({listing(named or numbers)}), and the classes are "
                f"{listing(classes)}. Name a class for each output, in the model's order, with --classes."
            )
        return None

    def _ask(self, schema: AnswerSchema, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.model, ReadingColumns):
            answers = self.model.answers(self.inner, rows, schema.classes)
        else:
            answers = self.model(self.inputs(schema, rows))
        if any(part is not None and len(part) != len(rows) for part in (answers.labels, answers.scores)):
            raise InputError(f"{self.model.name} does not give one answer for each example.")
        places, other = {name: place for place, name in enumerate(schema.classes)}, len(schema.classes)
        alike = {_folded(name): place for name, place in places.items()}

        def place_of(name: str) -> int:
            return places.get(name, alike.get(_folded(name), other))

        # A few logits may lie between 0 and 1 by chance, so a short batch is judged only if it is the first to certify.
        first, self._asked = len(self.labels) > 0 and not self._asked, True
        if self.needs_chances and answers.scores is not None:
            _refuse_other_scores(self.model, np.asarray(answers.scores), first or len(rows) > 20)
        decisions, scores = np.full((2, len(rows), other + 1), _ABSENT)
        if outputs := self._outputs(answers, schema.classes):
            logits = np.maximum(_as_logits(np.asarray(answers.scores)), _LOWEST)
            for place, column in zip(map(place_of, outputs), logits.T, strict=True):
                # A class's odds then do not depend on which others are among the labels.
                scores[:, place] = np.logaddexp(scores[:, place], column)
                if answers.labels is None:
                    decisions[:, place] = np.maximum(decisions[:, place], column)
        if answers.labels is not None:
            meaning = {label: place_of(self._named(label)) for label in set(answers.labels.tolist())}
            decisions[np.arange(len(rows)), [meaning[label] for label in answers.labels.tolist()]] = 0
        return np.hstack([decisions, scores if outputs else decisions])


class Estimated(Answered):
    """A model that answers with a number. That is held as the difference of two float32 values, so little is lost."""

    def fit(self, rows: np.ndarray) -> Form:
        self.classes = ()
        return super().fit(rows)

    @cached_property
    def _column(self) -> np.ndarray:
        return self.model.numbers(self.inner)

    def _ask(self, schema: AnswerSchema, rows: np.ndarray) -> np.ndarray:
        reads = isinstance(self.model, ReadingColumns)
        values = self._column[rows] if reads else self.model.numbers(self.inputs(schema, rows))
        if values.size != len(rows):
            raise InputError(f"{self.model.name} does not give one number for each example.")
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = values.reshape(-1).astype(np.float32)
            return np.stack([rounded - values.reshape(-1), rounded] * 2, axis=1)


def _counts_along(known: list[str], listed: Sequence[str]) -> bool:
    """Whether a model's numbers are places in the list of classes, and not their names. `known` are its answers."""
    numerals = {name for name in map(_folded, listed) if name.isdecimal()}
    if not known:
        return not numerals
    places = [str(place) for place in range(len(known))]
    return known == places and (not numerals or (len(known) == len(listed) and numerals != set(known)))


def _folded(name: str) -> str:
    """An answer names a class in any letter case, and true is 1."""
    return {"true": "1", "false": "0"}.get(name, name.casefold())


def _refuse_other_scores(asking: Any, scores: np.ndarray, telling: bool) -> None:
    """Taken for logits, these would give the loss of other probabilities than the model's."""
    model = getattr(asking, "model", None)
    if hasattr(model, "decision_function") and not hasattr(model, "predict_proba"):
        raise InputError(f"{asking.name} gives no probabilities. Calibrate it first, on other rows.")
    sums = scores.sum(axis=1, dtype=np.float64)
    if telling and ((scores >= 0) & (scores <= 1)).all() and abs(sums - 1).max() > 2e-5:
        raise InputError(
            f"The scores of {asking.name} lie between 0 and 1, but add up to {sums[abs(sums - 1).argmax()]:.5g}. "
            "Give logits, or probabilities that are not rounded."
        )


def _as_logits(scores: np.ndarray) -> np.ndarray:
    """A row that could be probabilities is taken as such. Either way its order is kept."""
    scores = scores.astype(np.float64)
    chances = ((scores >= 0).all(axis=1) & (abs(scores.sum(axis=1) - 1) < 1e-3))[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        logits = np.where(chances, np.log(scores), scores)
        return logits - logits.max(axis=1, keepdims=True)
