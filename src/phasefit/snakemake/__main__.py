"""Stands in for `python -m snakemake` in the processes that Snakemake starts for its jobs."""

import sys

from phasefit.snakemake import internals, tickets

_, encoded, *arguments = sys.argv
internals.run_snakemake([tickets.unshield(word) for word in arguments], tickets.decode(encoded))
