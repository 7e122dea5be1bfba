from phasefit.study import mining
from phasefit.study.job import job

with job(snakemake) as arguments:
    mining.run(**snakemake.input, **snakemake.output, **arguments)
