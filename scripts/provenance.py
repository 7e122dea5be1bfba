from phasefit.study import records
from phasefit.study.job import job

with job(snakemake):
    records.provenance(snakemake.output[0], snakemake.params.config)
