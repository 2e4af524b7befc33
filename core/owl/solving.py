"""L-BFGS, for the one smooth and convex loss that a head is fitted by. SciPy is not installed."""

from collections import deque
from collections.abc import Callable

import numpy as np

_MEMORY = 10  # steps that shape the next one
_SUFFICIENT = 1e-4  # share of the promised descent that a step must achieve
_HALVINGS = 20


def minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, steps: int
) -> np.ndarray:
    """Return the point after up to `steps`. `loss` gives its value and its gradient at a point."""
    point, (value, gradient) = start, loss(start)
    past: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
    for _ in range(steps):
        step = -_newton_step(gradient, past)
        for _ in range(_HALVINGS):
            new_value, new_gradient = loss(point + step)
            if new_value < value + _SUFFICIENT * np.vdot(gradient, step):
                break
            step = step / 2
        else:
            break  # it is at the minimum, within rounding
        if np.vdot(step, new_gradient - gradient) > 0:
            past.append((step, new_gradient - gradient))
        point, value, gradient = point + step, new_value, new_gradient
    return point


def _newton_step(gradient: np.ndarray, past: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Multiply the gradient by the inverse Hessian that the past steps and changes suggest."""
    if not past:
        return gradient / max(float(np.linalg.norm(gradient)), 1)
    result, shares = gradient, []
    for step, change in reversed(past):
        shares.append(np.vdot(step, result) / np.vdot(step, change))
        result = result - shares[-1] * change
    step, change = past[-1]
    result = result * (np.vdot(step, change) / np.vdot(change, change))
    for (step, change), share in zip(past, reversed(shares), strict=True):
        result = result + (share - np.vdot(change, result) / np.vdot(step, change)) * step
    return result
