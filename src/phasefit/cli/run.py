"""`phasefit run`: the pipeline, from an installed package."""

from pathlib import Path

import typer


def run(context: typer.Context) -> None:
    """Run the pipeline in the current folder, on all cores unless told otherwise.

    Takes Snakemake's own arguments (see -h). Without --configfile it runs the default study.

    \b
    Examples:
      phasefit run
      phasefit run --configfile mine.yaml
      phasefit run --profile slurm
    """
    from phasefit.snakemake import main
    from phasefit.study.config import pipeline_folder

    folder = pipeline_folder()
    words = [part for word in context.args for part in _split_profile(word)]
    for index, word in enumerate(words[:-1]):
        if (word, words[index + 1]) == ("--profile", "slurm") and not Path("slurm").is_dir():
            words[index + 1] = str(folder / "slurm")
    # A profile sets its own limits, and a later --cores overrides this one.
    cores = [] if {"--profile", "--jobs", "-j"} & set(words) else ["--cores=all"]
    main([f"--snakefile={folder / 'Snakefile'}", *cores, *words])


def _split_profile(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--profile=") else [word]
