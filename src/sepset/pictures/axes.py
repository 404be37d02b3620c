"""The ticks of a chart's axis."""

import math


def compute_ticks(low: float, high: float) -> tuple[list[float], int]:
    """Round axis ticks that span [low, high], and the significant digits that distinguish them."""
    min_step = (high - low) / 4
    unit = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * unit for factor in (1, 2, 5, 10, 20) if factor * unit >= min_step)
    ticks = [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
    return ticks, max(3, 2 + math.floor(math.log10(max(-ticks[0], ticks[-1]) / step)))
