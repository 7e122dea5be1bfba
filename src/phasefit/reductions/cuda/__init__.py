"""The GPU back end of reductions: a plan for the loop, CUDA C++ from the plan, and its launch."""
