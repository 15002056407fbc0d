"""Which points are still to run. The data is checked, and each prior given its index, before any of its points runs."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from pacbound.format.certificate import DatasetInfo
from pacbound.format.names import is_hub
from pacbound.format.support.errors import PacboundError
from pacbound.priors.options import PriorOptions
from pacbound.reporting.grids import QUANTIZER_AXES
from pacbound.reporting.summary import Coordinates, Point
from pacbound.settings import Settings
from pacbound.sweeps import grid, ledger
from pacbound.sweeps.folder import Folder
from pacbound.sweeps.runner import Job, Runner, cause, form_of


def plan(points: list[Settings], folder: Folder, runner: Runner) -> Iterator[tuple[list[Point], list[Job]]]:
    """For each form of the data, while `runner` has it loaded: its points, and the jobs for those not yet done."""
    forms: dict[str, list[Settings]] = {}
    for settings in points:
        forms.setdefault(form_of(settings), []).append(settings)
    folder.forget_unfinished(set(map(grid.coordinates, points)))
    for number, (form, group) in enumerate(forms.items()):
        try:
            task = runner.task(group[0], folder.setup.format)
        except PacboundError as error:
            # At the start this is most likely a mistake in the command, which should not be recorded.
            if number == 0:
                raise
            planned = [_failed(settings, error) for settings in group]
            jobs: list[Job] = []
        else:
            if number == 0:
                folder.setup.refuse_other_source(form, group[0], folder.path)
            folder.admit(form, task)
            planned, jobs = _jobs(group, task.info, folder)
        folder.record(planned)
        yield planned, [job for job in jobs if folder.points[job.point.name].status != "done"]


def _jobs(group: list[Settings], data: DatasetInfo, folder: Folder) -> tuple[list[Point], list[Job]]:
    failed: list[Point] = []
    jobs: dict[str, Job] = {}
    known: dict[object, tuple[ledger.Recipe, int]] = {}
    for settings in group:
        at = grid.coordinates(settings)
        which = (id(settings.model), id(settings.projector), at.seed, at.bottleneck, at.tune)
        try:
            if which not in known:
                recipe = ledger.recipe(settings.only(PriorOptions), data)
                known[which] = recipe, folder.ledger.reserve(recipe)
        except PacboundError as error:
            failed.append(_failed(settings, error))
            continue
        recipe, index = known[which]
        prior = _digest(form_of(settings), recipe)
        # A teacher's weights are loaded into the point's own model.
        experiment = _digest(prior, at.tune, at.resolution, isinstance(settings.teacher, Path) and at.model)
        point = Point(name=_name(at, data.sha256, recipe, folder.setup.settings), options=at, prior=index)
        costly = prior if at.prior_fraction else experiment if is_hub(settings.model) else None
        jobs[point.name] = Job(
            point,
            changes={
                name: getattr(settings, name) for name in (*grid.AXES, "model_options", "loss", "context", "tokenizer")
            },
            data_sha256=data.sha256,
            rules=data.format,
            recipe=recipe,
            experiment=experiment,
            training=_digest(experiment, at.model_dump(exclude=set(QUANTIZER_AXES))),
            costly=costly,
        )
    return [*(job.point for job in jobs.values()), *failed], list(jobs.values())


def _failed(settings: Settings, error: PacboundError) -> Point:
    at = grid.coordinates(settings)
    return Point(name=_name(at), options=at, status="failed", error=cause(error))


def _name(at: Coordinates, *context: object) -> str:
    """Readable, and then made unique by a digest of everything that the point depends on."""
    model = re.sub(r"[^A-Za-z0-9]+", "-", at.model or "auto").strip("-")[-40:].lstrip("-")
    parts = [model, at.dim and f"d{at.dim}", at.levels and f"L{at.levels}", at.dataset != "full" and at.dataset]
    return "-".join([*map(str, filter(None, parts)), _digest(at.model_dump(exclude_defaults=True), *context)])


def _digest(*parts: object) -> str:
    """Unlike a checkpoint's key, this is the same in every release."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
