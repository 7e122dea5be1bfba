from phasefit.datasets import download
from phasefit.study.job import job

with job(snakemake):
    download.fetch(path=snakemake.output[0], **snakemake.params)
