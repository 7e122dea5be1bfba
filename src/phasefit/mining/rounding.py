"""How much rounding a product of rows and centres suffers."""

import math

import numpy as np

from phasefit.mining.points import Points

# By the size of the type: how many times its spread the data may lie from the origin.
_FAR_OFF = {4: 8.0, 8: 1000.0}


def slack(dtype: np.dtype, width: int) -> float:
    """Rounding moves |x|² - 2 x·c + |c|² by less than this times |x|² + |c|²."""
    return float(np.finfo(dtype).eps) * (4 + 2 * math.sqrt(width))


def is_far_off(points: Points) -> bool:
    """Whether the rows lie so far from the origin that they must be centred before a product."""
    if points.is_sparse:
        return False
    sample, anchor = points.sample().astype(np.float64), points.anchor().astype(np.float64)
    with np.errstate(all="ignore"):
        spread = np.sort(np.linalg.norm(sample - anchor, axis=1))[len(sample) // 2]
        return bool(np.linalg.norm(anchor) > _FAR_OFF[points.dtype.itemsize] * spread)
