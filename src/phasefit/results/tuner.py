"""The autotuner's tables. docs/autotuner.md describes each column."""

import pyarrow as pa

from phasefit.tables import Schema

_TEXT, _COUNT, _REAL = pa.string(), pa.int64(), pa.float64()
_RUN = {"graph": _TEXT, "family": _TEXT, "algorithm": _TEXT}

FEATURES = (
    *("vertices", "edges", "degree_mean", "degree_deviation", "degree_range", "degree_skew"),
    *("degree_gini", "degree_entropy", "locality", "directed"),
    *("iteration", "active_vertices", "active_edges", "active_vertex_ratio", "active_edge_ratio"),
    *("active_degree_mean", "active_degree_max", "inactive_vertices", "inactive_edges"),
    *("inactive_vertex_ratio", "inactive_edge_ratio", "inactive_degree_mean", "edge_balance"),
    *("growth", "window_edges", "waiting_ratio", "returning"),
    *("filter_time_ratio", "expand_time_ratio"),
    *("work", "hub_share", "full_pull_gain", "short_pull_gain"),
)

# A row for each candidate at each decision. `scope` is "iteration", for a stage of like
# iterations, or the name of a pattern that is judged by whole runs.
SWEEP = Schema(
    "tuner_sweep",
    1,
    _RUN
    | {
        "device": _TEXT,
        "device_name": _TEXT,
        "threads": _COUNT,
        "depth": _COUNT,  # BFS levels from the source, which stand for the diameter.
        "scope": _TEXT,
        "stage": _COUNT,
        "iterations": _COUNT,
        "weight": _REAL,  # How many such stages this one stands for, where stages are sampled.
        "choice": _TEXT,
        "time_s": _REAL,  # The fastest repeat, or an estimate where `repeats` is 0.
        "repeats": _COUNT,
    }
    | dict.fromkeys(FEATURES, pa.float32()),
)

# A row for each graph, algorithm and policy, replayed with trees that never saw the family.
# Policies: tuned, per-iteration best, best fixed, best single, push/pull threshold, rules of
# thumb, and "without PATTERN". `slowdown` is over the per-iteration best.
EVALUATION = Schema(
    "tuner_evaluation", 1, _RUN | {"policy": _TEXT, "time_s": _REAL, "slowdown": _REAL}
)

# A row for each graph, algorithm and choice. `share` is the part of the best run's time in which
# the choice wins its pattern, and `slowdown` what it costs to keep to it throughout.
WINNERS = Schema(
    "tuner_winners",
    1,
    _RUN
    | {
        "edges": _COUNT,
        "degree_skew": _REAL,
        "depth": _COUNT,
        "pattern": _TEXT,
        "choice": _TEXT,
        "share": _REAL,
        "slowdown": _REAL,
    },
)

# A row for each iteration of one run.
TRACE = Schema(
    "tuner_trace",
    1,
    {
        "graph": _TEXT,
        "algorithm": _TEXT,
        "iteration": _COUNT,
        "active_vertices": _COUNT,
        "active_edges": _COUNT,
        "direction": _TEXT,
        "fusion": _TEXT,
        "choice": _TEXT,
        "time_s": _REAL,
    },
)

# A row for each repeat of a real run. Policies: tuned, best fixed, rules of thumb, per-iteration
# best (BFS and betweenness), and selection: the part of a tuned run spent on features and trees.
LIVE = Schema(
    "tuner_live", 1, _RUN | {"edges": _COUNT, "policy": _TEXT, "choice": _TEXT, "time_s": _REAL}
)
