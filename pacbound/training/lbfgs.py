"""L-BFGS with a backtracking line search. `torch.optim` takes longer to import than a head takes to train."""

from collections import deque
from collections.abc import Callable

from torch import Tensor

_MEMORY = 10
_HALVINGS = 12


def minimise(function: Callable[[Tensor], tuple[float, Tensor]], x: Tensor, steps: int) -> Tensor:
    """`function` gives a value and its gradient. Its curvature should be of the order of 1."""
    history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_MEMORY)
    value, gradient = function(x)
    for _ in range(steps):
        direction, weights = -gradient, []
        for move, change, curvature in reversed(history):
            weights.append(move @ direction / curvature)
            direction = direction - weights[-1] * change
        if history:
            direction = direction * (history[-1][2] / history[-1][1].square().sum())
        for (move, change, curvature), weight in zip(history, reversed(weights), strict=True):
            direction = direction + (weight - change @ direction / curvature) * move
        slope = float(gradient @ direction)
        if slope > -1e-7 * abs(value):
            break
        for length in (0.5**halvings for halvings in range(_HALVINGS)):
            new_value, new_gradient = function(x + length * direction)
            if new_value <= value + 1e-4 * length * slope:
                break
        else:
            break
        move, change = length * direction, new_gradient - gradient
        # The loss is not convex, and a pair that shows negative curvature would turn the next step uphill.
        if (curvature := move @ change) > 0:
            history.append((move, change, curvature))
        x, value, gradient = x + move, new_value, new_gradient
    return x
