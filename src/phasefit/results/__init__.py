"""The schemas of the result tables, which jobs and benchmarks write and `report` draws."""

OURS = "phasefit"  # The `system` of our own runs. A baseline's is its name.
