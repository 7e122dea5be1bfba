from phasefit.report import exhibits
from phasefit.study.job import job

with job(snakemake):
    exhibits.draw(snakemake.wildcards.figure, snakemake.input, **snakemake.output)
