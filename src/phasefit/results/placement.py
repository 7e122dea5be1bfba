"""Tables of the placement studies and their benchmark."""

import pyarrow as pa

from phasefit.tables import Schema

# A row per repeat. `variant` is the kind of page ("small", "huge") in the registration and
# bandwidth studies, and the method in the study of pieces. `time_s` is one registration, or one
# message one way. `huge_fraction` is how much of the buffer the kernel really put in hugepages.
TRANSFERS = Schema(
    "transfers",
    1,
    {
        "study": pa.string(),
        "transport": pa.string(),
        "variant": pa.string(),
        "pieces": pa.int32(),
        "piece_bytes": pa.int64(),
        "offset_bytes": pa.int64(),
        "huge_fraction": pa.float64(),
        "repeat": pa.int32(),
        "time_s": pa.float64(),
    },
)

# A row per run of a workload under an allocator, or of a send by a method. Units differ by figure.
COMPARISONS = Schema(
    "placement_comparisons",
    1,
    {
        "figure": pa.string(),
        "contender": pa.string(),
        "repeat": pa.int32(),
        "value": pa.float64(),
        "unit": pa.string(),
    },
)

# A row per rank of one k-means fit. All hold the same model.
RANKS = Schema(
    "ranks",
    1,
    {
        "dataset": pa.string(),
        "rank": pa.int32(),
        "node": pa.string(),
        "rows": pa.int64(),
        "time_s": pa.float64(),
        "iterations": pa.int32(),
        "inertia": pa.float64(),
        "centers": pa.list_(pa.list_(pa.float64())),
    },
)
