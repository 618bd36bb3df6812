"""The discounted cost of one interval."""

import math


def cost_weights(rho: float, h: float) -> tuple[float, float]:
    """w0 and w1 such that r = w0 g(y) + w1 g(z), exact where the rate g is linear in time."""
    x = rho * h
    total = -math.expm1(-x) / x
    # The closed form cancels at small x, where its series is exact to rounding.
    late = 1 / 2 - x / 3 + x**2 / 8 - x**3 / 30 if x < 1e-3 else (total - math.exp(-x)) / x
    return h * (total - late), h * late
