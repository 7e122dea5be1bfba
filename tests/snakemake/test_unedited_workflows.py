"""One workflow with every kind of rule, run by Snakemake alone and then under phasefit."""

import json

import pytest

from benchmarks.harness.workflows import MB, Workflow

pytestmark = pytest.mark.xdist_group("unedited")

ODD = ["a b", "ü$x'y", "p=q,r;s"]

SNAKEFILE = f"""
    ODD = {ODD!r}

    module library:
        snakefile: "library/Snakefile"

    use rule * from library as library_*

    def pieces(wildcards):
        folder = checkpoints.split.get().output[0]
        names = sorted(glob_wildcards(folder + "/{{name}}.txt").name)
        return expand("out/piece-{{name}}", name=names)

    rule all:
        default_target: True
        input:
            expand("out/odd/{{name}}.txt", name=ODD),
            expand("out/{{kind}}", kind="script block wrapper module shadow piped grouped".split()),
            "out/joined",
            "out/facts",

    rule odd:
        output: "out/odd/{{name}}.txt"
        resources: mem_mb=4000, runtime=90
        shell: "./hold 60:0.1; yes {{wildcards.name:q}} | head -1 > {{output:q}} || true"

    rule script:
        output: "out/script"
        params: from_resources=lambda wildcards, resources: resources.mem_mb
        resources: mem="3 GB"
        script: "script.py"

    rule block:
        output: "out/block"
        run:
            ballast = bytearray(b"x") * 300_000_000
            shell("echo block > {{output}}")

    rule wrapped:
        output: "out/wrapper"
        wrapper: "file:wrapper"

    rule shadowed:
        input: "out/module"
        output: "out/shadow"
        shadow: "minimal"
        shell: "touch litter; cat {{input}} > {{output}}"

    rule source:
        output: pipe("out/pipe")
        shell: "seq 1000 > {{output}}"

    rule sink:
        input: "out/pipe"
        output: "out/piped"
        shell: "wc -l < {{input}} > {{output}}"

    rule grouped:
        output: "out/grouped"
        group: "g"
        shell: "echo grouped > {{output}}"

    checkpoint split:
        output: directory("out/split")
        shell: "mkdir {{output}}; echo 1 > {{output}}/x.txt; echo 22 > {{output}}/y.txt"

    rule piece:
        input: "out/split/{{name}}.txt"
        output: "out/piece-{{name}}"
        shell: "rev {{input}} > {{output}}"

    rule join:
        input: pieces, folder="out/split"
        output: "out/joined"
        shell: "cat out/piece-* > {{output}}"

    rule facts:
        output: "out/facts"
        threads: 2
        params:
            base=os.path.relpath(workflow.basedir),
            main=os.path.relpath(workflow.main_snakefile)
        shell: "echo {{params}} {{threads}} $OMP_NUM_THREADS $0 > {{output}}"
"""

FILES = {
    "wrapper/environment.yaml": "dependencies: []",
    "script.py": "open(snakemake.output[0], 'w').write(snakemake.rule)",
    "wrapper/wrapper.py": "from snakemake.shell import shell; shell('echo w > {snakemake.output}')",
    "library/Snakefile": 'rule part:\n  output: "out/module"\n  shell: "echo module > {output}"',
}


def outputs(workflow):
    files = (path for path in (workflow.folder / "out").rglob("*") if path.is_file())
    return {str(path.relative_to(workflow.folder)): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    workflow = Workflow.of(tmp_path_factory.mktemp("plain"), SNAKEFILE, FILES)
    workflow.run("--cores", 4, "--scheduler", "greedy", plain=True)
    return workflow


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    """The workflow after a first run and a fitted one, with each run's outputs."""
    workflow = Workflow.of(tmp_path_factory.mktemp("with a space"), SNAKEFILE, FILES)
    seen = []
    for again in ([], ["--forceall", "--resources", "mem_mb=8000"]):
        workflow.run(*again, "--cores", 4, "--scheduler", "greedy", "--", "all")
        seen.append(outputs(workflow))
    return workflow, seen


def test_outputs_are_those_of_plain_snakemake(plain, twice):
    assert twice[1] == [outputs(plain)] * 2
    assert not (twice[0].folder / "litter").exists()


def test_every_job_is_recorded_and_ends_up_in_parquet(twice):
    workflow, _ = twice
    assert not list(workflow.folder.glob(".phasefit/journals/*.jsonl"))
    runs = workflow.runs()
    once = "script block wrapped library_part shadowed source sink grouped split join facts"
    assert runs.rule.value_counts().to_dict() == dict.fromkeys(once.split(), 2) | {
        "odd": 6,
        "piece": 4,
    }
    assert set(runs.status) == {"ok"}
    assert {json.loads(text)["name"] for text in workflow.runs("odd").wildcards} == set(ODD)


def test_each_job_is_measured_apart_from_its_neighbours(twice):
    workflow, _ = twice
    assert workflow.runs("odd").peak_mem_bytes.between(60 * MB, 90 * MB).all()
    assert workflow.runs("block").peak_mem_bytes.between(300 * MB, 550 * MB).all()
    assert (workflow.runs("grouped").peak_mem_bytes < 30 * MB).all()
    assert set(workflow.runs("join").input_bytes) == {2 + 3 + 2 + 3}


def test_the_second_run_is_fitted(twice):
    first, second = (run for _, run in twice[0].runs("odd").groupby("session"))
    assert first.reserved_mem_bytes.iloc[0] == 4000 * MB
    assert second.reserved_mem_bytes.between(60 * MB, 300 * MB).all()
    assert (second.reserved_time_s < 90 * 60).all()


def test_adding_or_removing_phasefit_reruns_nothing(plain, twice):
    assert "Nothing to be done" in plain.run("--cores", 4)
    assert "Nothing to be done" in twice[0].run("--cores", 4, plain=True)
