"""From data alone to a strong model on a split. Every choice here looks only at rows that go into training."""

import math
from contextlib import suppress

from pacbound.format import evaluation
from pacbound.format.data.images.decoding import MAX_FITTED_SIDE
from pacbound.format.data.source import Form
from pacbound.format.data.tables.columns import NoFeaturesError, TableSchema
from pacbound.format.data.tables.source import TableSource
from pacbound.format.data.task import Selection, Task
from pacbound.format.names import ENSEMBLE, is_hub
from pacbound.format.support.errors import InputError
from pacbound.format.support.progress import log
from pacbound.holdout.estimators import training_split
from pacbound.holdout.options import CertifyOptions
from pacbound.holdout.splitting import FIRST_FRACTION, best_fraction
from pacbound.preparation import open_experiment, open_task
from pacbound.priors.fitted import training_rows
from pacbound.priors.options import PriorOptions
from pacbound.settings import Settings
from pacbound.training.experiment import Experiment
from pacbound.training.runtime.checkpoints import Checkpoints

TEXT_BACKBONE, IMAGE_BACKBONE = "hf:sentence-transformers/all-MiniLM-L6-v2", "hf:facebook/dinov2-small"
# A network takes so long to train that its split is fixed.
_NETWORK_FRACTION = 0.8
# A mean loss is pinned down by fewer rows than a small rate of errors.
_NUMBERS_FRACTION = 0.7
# Small images are columns like any others, until there are enough of them for a network.
_FEW_PIXELS, _ENOUGH_IMAGES = 1024, 5000


def open_fitted(options: CertifyOptions) -> tuple[Experiment, Settings]:
    """Also gives the settings with which compression could be tried on all the rows."""
    shared = options.data | {
        name: getattr(options, name) for name in ("delta", "device", "pretrained_on", "descriptions")
    }
    first = options.prior_fraction or (_NUMBERS_FRACTION if options.for_numbers else FIRST_FRACTION)
    settings = Settings.of(
        **shared | {"prior_fraction": first}, class_weight=options.class_weight, effort=options.effort
    )
    settings, task = _with_model(settings, options.backbone)
    device = evaluation.choose_device(settings.device)
    if not (options.prior_fraction or options.for_numbers):
        if settings.model == "cnn":
            fraction = _NETWORK_FRACTION
        else:
            _, x, y = training_rows(task, settings.only(PriorOptions), device)
            fraction = best_fraction(x, y, len(task.info.classes), round(len(task.train) / (1 - first)))
        if fraction != first:
            task = open_task(settings := settings.but(prior_fraction=fraction))
    experiment = open_experiment(task, settings, Checkpoints())
    model = settings.model if is_hub(settings.model) else None
    return experiment, settings.but(model=model, prior_fraction=None, class_weight=None, effort="quick")


def _with_model(settings: Settings, backbone: str | None) -> tuple[Settings, Task]:
    if backbone and not is_hub(backbone):
        raise InputError(f"--backbone cannot be {backbone!r}: it should be hf:NAME, or timm:NAME.TAG.")
    if not backbone:
        plain = settings.but(model=ENSEMBLE, pretrained_on=None, descriptions=None)
        try:
            task = open_task(plain)
        except NoFeaturesError:
            backbone = TEXT_BACKBONE
        else:
            if not (backbone := _backbone_for(task)):
                shape = task.info.input_shape
                large = len(shape) == 3 and (math.prod(shape) > _FEW_PIXELS or len(task.train) > _ENOUGH_IMAGES)
                return plain.but(model="cnn") if large and not plain.for_numbers else plain, task
        log.info(f"The model is fitted on the features of {backbone}. Choose another with --backbone.")
    settings = settings.but(model=backbone)
    return settings, open_task(settings)


def _backbone_for(task: Task) -> str | None:
    if task.info.kind == "images" and max(task.info.input_shape) >= MAX_FITTED_SIDE:
        return IMAGE_BACKBONE
    if isinstance(table := task.source, TableSource):
        schema, selection = Form.of(task.info).read(TableSchema), Selection.stored(task.info.options, "")
        if len(schema.used) <= 2:
            with suppress(InputError):
                # One column is free text, and there is little else to learn from.
                if table.schema(training_split(table, selection), text=True).text not in schema.used:
                    return TEXT_BACKBONE
    return None
