"""Scoring a plan, and moving it along one axis for as long as that helps."""

from collections.abc import Callable

from pacbound.format.layers.images import MIRRORS
from pacbound.format.limits import MAX_DIM, MAX_LEVELS
from pacbound.format.support.progress import log
from pacbound.training.experiment import Experiment
from pacbound.training.options import Plan
from pacbound.training.quantizers.base import train_quantized
from pacbound.training.runtime import distributed
from pacbound.training.runtime.checkpoints import digest

# The tree's cost grows as d^3, and beyond this d it gains little.
_MOST_TREE_DIM = 2880
# The plan one step down (-1) or up (+1) an axis.
Axis = Callable[[Plan, int], Plan]


def score(experiment: Experiment, plan: Plan) -> float:
    """The bound that this plan reaches, as training estimates it."""
    key = digest(experiment.key(plan.subspace), plan.training, plan.quantizing)
    if not (saved := experiment.checkpoints.load(key)):
        problem = experiment.problem(plan.subspace)
        quantized = train_quantized(problem, problem.train(plan.training), plan.quantizing)
        saved = {"score": distributed.from_leader(lambda: problem.score(quantized))}
        experiment.checkpoints.save(key, saved)
        log.debug("%s: about %.2f%%", plan.described(), 100 * saved["score"])
    return saved["score"]


def climb(plan: Plan, axis: Axis, moves: int, measure: Callable[[Plan], float]) -> Plan:
    """Go up the axis for as long as that helps, or else down."""
    if not moves:
        return plan
    best, start = measure(plan), plan
    for sign in (1, -1):
        for _ in range(moves):
            trial = axis(plan, sign)
            if (value := measure(trial)) >= best:
                break
            plan, best = trial, value
        if plan is not start:
            break
    return plan


def with_dim(experiment: Experiment, plan: Plan, wanted: int) -> Plan:
    """With the nearest d that suits the model, rounding down."""
    _, dims = experiment.survey(plan.subspace)
    wanted = min(wanted, _MOST_TREE_DIM if plan.quantizing.quantizer == "tree" else MAX_DIM)
    return plan.but(dim=min(max(wanted - wanted % dims.step, dims.start), dims[-1] if dims else 1))


def dim_axis(experiment: Experiment, ratio: float) -> Axis:
    def move(plan: Plan, sign: int) -> Plan:
        dim, least = plan.subspace.dim or 0, experiment.survey(plan.subspace)[1].step
        return with_dim(experiment, plan, dim + sign * max(least, round(abs(dim * (ratio**sign - 1)))))

    return move


def more_mirror(plan: Plan, sign: int) -> Plan:
    options = plan.subspace.model_options
    return plan.but(model_options=options | {"mirror": min(max(options["mirror"] + sign, 0), len(MIRRORS) - 1)})


def dearer_bits(plan: Plan, sign: int) -> Plan:
    weight = round((plan.training.rate_weight or 1) * 1.35**sign, 2)
    return plan.but(rate_weight=None if weight == 1 else weight)


def more_levels(plan: Plan, sign: int) -> Plan:
    return plan.but(levels=min(max(3, (plan.quantizing.levels or 0) + 2 * sign), MAX_LEVELS))
