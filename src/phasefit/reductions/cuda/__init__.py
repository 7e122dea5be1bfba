"""The GPU back end of reductions.

A loop passes through these modules in order:

1. `access_analysis` finds how it uses each array.
2. `plan` decides where each array and reduction object is kept, with `deferred_updates`.
3. `source` writes the CUDA C++, with `rows`, `owners` and reduce.cuh.
4. `workspace` lays out the memory and prepares the launches, once for each shape of the arguments.
5. `run` makes one call.

`kernel` ties them together. A row is one iteration of the loop, and a reduction object is an array
that the rows accumulate into.
"""
