"""L-BFGS with a backtracking line search. No step waits for the device, as those of `torch.optim.LBFGS` do."""

from collections.abc import Callable

import torch
from torch import Tensor

from pacbound.training.runtime.replay import Replayed

_MEMORY = 10
_SHORTEST = 0.5**12
# The host asks whether there is anything left to gain only after this many steps.
_UNCHECKED = 5


def minimise(function: Callable[[Tensor], tuple[Tensor, Tensor]], x: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The best point after `steps` trials, and its value.

    `function` gives a value and its gradient. Its curvature should be of the order of 1.
    """
    x, (value, gradient) = x.clone(), function(x)
    direction, length = -gradient, x.new_ones(())
    # The latest moves and the changes that they made to the gradient, oldest first, after rows of zeros.
    history = x.new_zeros(_MEMORY, 2, len(x))

    def step(length: Tensor) -> Tensor:
        move = length * direction
        new_value, new_gradient = function(x + move)
        better, change = new_value <= value + 1e-4 * (gradient @ move), new_gradient - gradient
        # The loss is not convex, and a pair that shows negative curvature would turn the next step uphill.
        longer = torch.cat([history[1:], torch.stack([move, change])[None]])
        torch.where(better & (move @ change > 0), longer, history, out=history)
        for old, new in ((x, x + move), (value, new_value), (gradient, new_gradient)):
            torch.where(better, new, old, out=old)
        torch.neg(_inverse_hessian_times(gradient, *history.unbind(1)), out=direction)
        return (length / 2).masked_fill_(better, 1)

    replayed = Replayed(step)
    for done in range(steps):
        if done % _UNCHECKED == 0 and not ((gradient @ direction < -1e-7 * value.abs()) & (length > _SHORTEST)):
            break
        length = replayed(length)
    return x, value


def _inverse_hessian_times(gradient: Tensor, moves: Tensor, changes: Tensor) -> Tensor:
    """The two-loop recursion, with each loop as one triangular solve. Rows of zeros have no effect."""
    products = moves @ changes.T
    curvatures = products.diagonal()
    scale = (curvatures[-1] / (changes[-1] @ changes[-1])).nan_to_num(1)
    curvatures.masked_fill_(curvatures == 0, 1)
    first = torch.linalg.solve_triangular(products, (moves @ gradient)[:, None], upper=True)[:, 0]
    middle = scale * gradient.addmv(changes.T, first, alpha=-1)
    wanted = (curvatures * first).addmv(changes, middle, alpha=-1)
    return middle.addmv(moves.T, torch.linalg.solve_triangular(products.T, wanted[:, None], upper=False)[:, 0])
