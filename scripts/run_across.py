from phasefit.study import placement
from phasefit.study.job import job

with job(snakemake) as arguments:
    placement.across(snakemake.input[0], snakemake.output[0], **arguments)
