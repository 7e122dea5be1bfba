"""Plain sequential loops, proved to be generalised reductions and run in parallel.

`extraction` finds a function's loops, `analysis` proves each one, and `call` runs it through a back
end, `cpu` or `cuda`. `loop` is the contract between the analysis and the back ends.
"""

from phasefit.reductions.decorator import Reduction, reduction

__all__ = ["Reduction", "reduction"]
