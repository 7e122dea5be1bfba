"""Tables of the benchmarks of the monitor, the phases, the history and the reservations."""

import pyarrow as pa

from phasefit.tables import Schema

# One row for each workload and repeat: what the monitor recorded, beside the truth.
ACCURACY = Schema(
    "monitor_accuracy",
    1,
    {
        "workload": pa.string(),
        "repeat": pa.int64(),
        "peak_mem_bytes": pa.float64(),
        "true_peak_mem_bytes": pa.float64(),
        "cpu_s": pa.float64(),
        "true_cpu_s": pa.float64(),
        "wall_s": pa.float64(),
        "monitor_cpu_s": pa.float64(),
        "monitor_mem_bytes": pa.float64(),
    },
)

# One row for each series and method.
CHANGE_POINTS = Schema(
    "change_points", 1, {"series": pa.string(), "method": pa.string(), "f1": pa.float64()}
)

# One row for each operation and repeat.
SCALE = Schema(
    "history_scale",
    1,
    {"operation": pa.string(), "size": pa.int64(), "repeat": pa.int64(), "wall_s": pa.float64()},
)

# One row for each set of traces, task, order of arrival (seed) and policy.
WASTE = Schema(
    "reservation_waste",
    1,
    {
        "traces": pa.string(),
        "workflow": pa.string(),
        "task": pa.string(),
        "seed": pa.int64(),
        "policy": pa.string(),
        "jobs": pa.int64(),
        "used_gib_h": pa.float64(),
        "wasted_gib_h": pa.float64(),
        "killed_attempts": pa.int64(),
    },
)
