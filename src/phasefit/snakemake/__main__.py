"""Replaces `python -m snakemake` in the processes that Snakemake starts for its jobs.

Its first argument holds the encoded job specs, and the rest are Snakemake's.
"""

import sys

from phasefit.snakemake import entry, job_process, job_specs

_, encoded, *arguments = sys.argv
issued = job_specs.decode(encoded)
entry.run_snakemake(job_process.arguments_for(arguments, issued), issued)
