"""What the benchmark of the reduction generator writes."""

import pyarrow as pa

from phasefit.tables import Schema

# A row for each timed pass over the rows. `variant` is generated, hand-written, sequential, or
# "without OPTION" for the generated code with that optimisation switched off.
PASSES = Schema(
    "reduction_passes",
    1,
    {
        "case": pa.string(),
        "variant": pa.string(),
        "threads": pa.int32(),
        "repeat": pa.int32(),
        "time_s": pa.float64(),
    },
)
