from phasefit.study import tuner
from phasefit.study.job import job

with job(snakemake) as arguments:
    tuner.sweep_dataset(snakemake.input.prepared, snakemake.output[0], **arguments)
