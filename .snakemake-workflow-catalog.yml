usage:
  mandatory-flags:
    desc: The environment that runs Snakemake must have the phasefit package installed.
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
