from phasefit.study import placement
from phasefit.study.job import job

with job(snakemake) as arguments:
    placement.adapter(snakemake.output[0], **arguments)
