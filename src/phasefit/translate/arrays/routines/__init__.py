"""Library functions that are written in the loop language itself, and inlined like a user's helper.

To add one, write it as plain Python in one of these modules and name what it stands for:

    @implements(np.cumprod, vector=True)
    def cumprod(a):
        return accumulate(a, np.multiply)

A routine has one `return`, at its end. A test of an argument's `ndim`, its `dtype` or `is None` is
decided during translation. `raise ValueError("is empty")` reaches the user as "`np.f(x)` is empty".
"""

from phasefit.translate.arrays.routines import linalg, numbers, sorting, vectors
from phasefit.translate.arrays.routines.registry import Routine, find

__all__ = ["Routine", "find", "linalg", "numbers", "sorting", "vectors"]
