from phasefit.study import tuner
from phasefit.study.job import job

with job(snakemake):
    tuner.train(snakemake.input, **snakemake.output)
