from phasefit.study import placement
from phasefit.study.job import job

with job(snakemake) as arguments:
    placement.messages(snakemake.output[0], **arguments)
