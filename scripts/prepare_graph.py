from phasefit.study import inputs
from phasefit.study.job import job

with job(snakemake):
    inputs.prepare_graph(snakemake.params.entry, snakemake.input, **snakemake.output)
