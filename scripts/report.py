from phasefit.report import study
from phasefit.study.job import job

with job(snakemake) as arguments:
    study.write(snakemake.output[0], **snakemake.input, **arguments)
