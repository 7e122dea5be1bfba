"""Scratch workflows and a throw-away Slurm cluster, which benchmarks and tests share."""
