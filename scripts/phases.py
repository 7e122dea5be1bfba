from phasefit.study import records
from phasefit.study.job import job

with job(snakemake) as arguments:
    records.usage(**arguments, **snakemake.output)
