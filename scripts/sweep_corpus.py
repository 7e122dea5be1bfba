from phasefit.study import tuner
from phasefit.study.job import job

with job(snakemake):
    share = int(snakemake.wildcards.share)
    tuner.sweep_share(snakemake.output[0], share=share, **snakemake.params.corpus)
