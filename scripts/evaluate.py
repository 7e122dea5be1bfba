from phasefit.study import tuner
from phasefit.study.job import job

with job(snakemake):
    tuner.evaluate(snakemake.input[0], **snakemake.output)
