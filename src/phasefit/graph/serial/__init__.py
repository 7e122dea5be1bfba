"""The serial back end: a whole program as one plain function for one thread.

The CPU runtime in `graph.cpu` takes half a second to load, and ten seconds to compile the first
time. This back end needs llvmlite alone, compiles a program in about a tenth of a second, and costs
microseconds a call. It has no schedules, and gives the same answers.

`statements` and `operators` write the code, and `run` calls it. `handover` says for how long a
process uses it on graphs that the runtime would be faster on.
"""
