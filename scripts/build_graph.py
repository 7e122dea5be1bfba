from phasefit.study import graphs
from phasefit.study.job import job

with job(snakemake):
    graphs.build(snakemake.wildcards.algorithm, snakemake.params.device, snakemake.output[0])
