from phasefit.report import figures
from phasefit.study.job import job

with job(snakemake) as arguments:
    figures.draw(arguments.pop("figure"), snakemake.input, **snakemake.output, **arguments)
