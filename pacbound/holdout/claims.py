"""Which rates are bounded beside the error, and how they share delta. No answer of any model has a say in that."""

from typing import Any

from pacbound.format.certificate import Claim
from pacbound.format.claims import column_of
from pacbound.format.data.class_names import label_text
from pacbound.format.data.task import Task
from pacbound.format.support.errors import InputError
from pacbound.format.support.explaining import listing
from pacbound.holdout.options import CertifyOptions

_MOST_VALUES = 500
# The required rates get this many times the share of any other statement.
_REQUIRED = 12


def claims_for(task: Task, options: CertifyOptions) -> tuple[Claim, ...]:
    """A family's members may be read off the examples, since each is bounded given who belongs to it."""
    families: list[tuple[float, list[dict[str, Any]]]] = []
    if options.positive is not None:
        positive = positive_class(task, options)
        metrics = ("miss-rate", "false-positive-rate", "false-discovery-rate")
        families += [(_weight(each, options), [{"metric": each, "of": positive}]) for each in metrics]
    if options.each_class:
        families.append((1, [{"metric": "miss-rate", "of": name} for name in task.info.classes]))
    if options.by:
        values = sorted(set(column_of(task, options.by).tolist()))
        families.append((1, [{"metric": "error", "of": value, "column": options.by} for value in values]))
    if (most := max((len(members) for _, members in families), default=0)) > _MOST_VALUES:
        raise InputError(f"That asks for {most:,} bounds, and --by and --each-class take at most {_MOST_VALUES} each.")
    total = _weight("error", options) + sum(weight for weight, _ in families)
    return tuple(Claim(**each, share=weight / total / len(members)) for weight, members in families for each in members)


def positive_class(task: Task, options: CertifyOptions) -> str:
    wanted = label_text(options.positive)
    alike = [name for name in task.info.classes if name.casefold() == wanted.casefold()]
    if wanted not in task.info.classes and len(alike) != 1:
        raise InputError(f"--positive {wanted} is not a class. The classes are: {listing(task.info.classes)}.")
    return wanted if wanted in task.info.classes else alike[0]


def _weight(metric: str, options: CertifyOptions) -> float:
    return _REQUIRED if metric in options.require else 1
