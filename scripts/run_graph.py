from phasefit.study import graphs
from phasefit.study.job import job

with job(snakemake) as arguments:
    graphs.run(**snakemake.input, **snakemake.output, **arguments)
