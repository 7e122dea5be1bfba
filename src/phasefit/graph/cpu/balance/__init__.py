"""Load balancers. Each has a task, `share`, that visits one worker's part of the work list."""

from phasefit.graph.cpu.balance import dynamic, edges, static

# The survey, if any, runs on every worker before the first share does.
BALANCERS = {
    "static": (None, static.share),
    "dynamic": (None, dynamic.share),
    "edges": (edges.count_edges, edges.share),
}
