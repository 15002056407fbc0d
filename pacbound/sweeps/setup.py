"""What all the points of a folder have in common. Anything else that is aimed at the folder is refused."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue
from torch import nn

from pacbound.format.certificate import DatasetInfo
from pacbound.format.data import identity
from pacbound.format.data.loading import reload_task
from pacbound.format.data.task import Task
from pacbound.format.names import display_name, is_hub
from pacbound.format.priors import PRIORS
from pacbound.format.priors.weights import read_weights, weights_of, weights_sha256
from pacbound.format.support.errors import InputError
from pacbound.format.support.records import Document, Record
from pacbound.format.versions import FORMATS, LATEST, Format
from pacbound.priors.options import PriorOptions
from pacbound.settings import Settings, flag
from pacbound.sweeps.grid import AXES

SETUP = "setup.json"
# Data is compared by content, weights are a prior of their own, and the machine may change.
_NOT_COMPARED = {"dataset", "test_dataset", "data_dir", "prior_weights", "pretrained_on", "device", "teacher"}


class Seen(Record):
    info: DatasetInfo
    examples: int
    test_sha256: str | None


class Setup(Document):
    called = "sweep's set-up"
    way_out = "Restore it, or choose another --out."

    settings: dict[str, JsonValue]
    # Each form in which the data has been loaded: a subset, a shuffle, a split.
    datasets: dict[str, Seen] = Field(default_factory=dict)

    @classmethod
    def of(cls, points: list[Settings]) -> Self:
        shared = max(points, key=lambda point: len(point.model_options))
        settings = shared.model_dump(mode="json", exclude={*AXES, *_NOT_COMPARED})
        return cls(settings=settings | {"teacher": _teacher(shared.teacher)})

    @property
    def format(self) -> Format:
        """A folder goes on in the format that it began in, so that all its points are about the same examples."""
        return FORMATS[min((seen.info.format_version for seen in self.datasets.values()), default=LATEST.version)]

    def refuse_other_settings(self, wanted: "Setup", folder: Path) -> None:
        def shown(value: object) -> object:
            return "left out" if value in (None, {}) else value

        changes = [
            f"{flag(name)} was {shown(self.settings[name])}, and is now {shown(value)}"
            for name, value in wanted.settings.items()
            if self.settings.get(name, value) != value
        ]
        if changes:
            raise InputError(
                f"{folder} holds a sweep with other settings: {'; '.join(changes)}. "
                "Give the earlier values, or choose another --out."
            )

    def refuse_other_source(self, form: str, settings: Settings, folder: Path) -> None:
        """Load the data again in the form that shows most of it, unless that is the `form` about to be compared."""
        # `form_of` ends a form's name in its hub model, or else in whether its prior is pretrained. Images that
        # another hub model has resized cannot be read again without that model.
        readers = {"False": "seeded", "True": "weights"} | ({settings.model: "hub"} if is_hub(settings.model) else {})
        forms = [
            (name, seen, kind)
            for name, seen in self.datasets.items()
            for reader, kind in readers.items()
            if name.endswith(f" {reader}")
        ]
        if not forms:
            return
        prior = settings.only(PriorOptions)
        name, seen, kind = max(
            forms, key=lambda item: (not item[1].info.options.get("shuffle_labels"), item[1].examples)
        )
        if name == form:
            return
        try:
            request = PRIORS[prior.kind if prior.context else kind].request(prior.reader, self.format)
            if reload_task(seen.info, request, settings.dataset, settings.data_dir).info.sha256 == seen.info.sha256:
                return
        except InputError as error:
            raise _other_data(folder, seen) from error
        raise _other_data(folder, seen)

    def having(self, form: str, task: Task, folder: Path) -> Self:
        """With this form of the data recorded, or compared with its record."""
        test = identity.fingerprint(identity.digests(task.test.x, task.test.y), ordered=False) if task.test else None
        now = Seen(info=task.info, examples=len(task.train) + len(task.prior or ()), test_sha256=test)
        seen = self.datasets.get(form, now)
        if (seen.info.sha256, seen.info.classes) != (now.info.sha256, now.info.classes):
            raise _other_data(folder, seen)
        if seen.test_sha256 != now.test_sha256:
            raise InputError(f"{folder} holds a sweep with other test data. Give the same, or choose another --out.")
        return self.model_copy(update={"datasets": self.datasets | {form: seen}})


def _other_data(folder: Path, seen: Seen) -> InputError:
    return InputError(
        f"{folder} holds a sweep on other data ({seen.info.name}, with the fingerprint {seen.info.sha256[:12]}). "
        "Give that data, or choose another --out."
    )


def _teacher(teacher: Any) -> str | None:
    if isinstance(teacher, Path | nn.Module):
        weights = read_weights(teacher) if isinstance(teacher, Path) else weights_of(teacher)
        return f"the weights {weights_sha256(weights)[:12]}"
    return None if teacher is None else display_name(teacher)
