"""Runs many small jobs in few Slurm allocations, in the manner of pilot jobs.

On the submit host, the `batcher` queues the jobs that `eligibility` lets share. It asks Slurm for
each `allocation` through the `executor_adapter`. In an allocation, a `worker` packs the jobs that
it is handed by their phases. The two sides talk through a `mailbox` of files.
"""
