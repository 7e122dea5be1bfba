from phasefit.study import benchmark
from phasefit.study.job import job

with job(snakemake):
    benchmark.run(snakemake.output[0], **snakemake.params.benchmark)
