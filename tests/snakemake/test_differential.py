"""What passes under plain Snakemake passes under phasefit, with the same commands and outputs.

Workflows are generated from a seed. Every attempt of every job notes all that it was told, and
copies that into its output. PHASEFIT_SEEDS=20 tries twenty more workflows.
"""

import os
import random
import shutil

import pytest

from benchmarks.harness.workflows import Workflow
from tests.snakemake import versions

MEMORY = [
    "mem_mb=4096",
    "mem='3 GB'",
    "mem_mib=2500",
    "mem_mb=lambda wildcards, attempt: 1000 * attempt",
    "mem_mb=lambda wildcards, threads, attempt: 700 * threads * attempt",
    "mem_mb=lambda wildcards, input: 1500 + 10 * len(input)",
    "mem_mb=900, mem_mb_per_cpu=800",
    "mem_mb=0",
]
TIME = ["runtime=60", "runtime='2h'", "runtime=lambda wildcards, attempt: 30 * attempt"]
TOLD = "{rule} {wildcards} {params} {resources.mem_mb} {resources.runtime} {resources.tries}"
# The job fails until its attempt is the one that it needs, as one with too small a heap does.
COMMAND = (
    f"echo {TOLD} CORES $OMP_NUM_THREADS | tee -a told > {{output}}; "
    "cat {input} >> {output}; ./hold MB:0.05; test {resources.tries} -ge NEEDED"
)
SCRIPT = """
    told = [snakemake.rule, *snakemake.params, snakemake.threads, *snakemake.resources.items()]
    for path in ("told", snakemake.output[0]):
        print(*told, file=open(path, "a"))
    assert snakemake.resources.tries >= snakemake.params.needed
"""
KINDS = ["shell", "blind", "script", "run", "pipe"]


def generate(seed):
    """A Snakefile with a rule of each kind, in a chain. The first has two jobs."""
    choose = random.Random(seed)
    lines = ['rule all:\n    input: "out/4"', 'rule seed:\n    output: touch("in/{k}")']
    for index, kind in enumerate(choose.sample(KINDS[:2], 2) + choose.sample(KINDS[2:], 3)):
        source = {0: '"in/{k}"', 1: '"out/0-1", "out/0-300"'}.get(index, f'"out/{index - 1}"')
        needed = choose.choice([1, 1, 2, 3]) if kind in ("shell", "blind", "script") else 1
        resources = f"{choose.choice(MEMORY)}, {choose.choice(TIME)}"
        if kind == "pipe":
            lines.append(
                f'rule feed:\n    input: {source}\n    output: pipe("fifo")\n'
                '    resources: mem_mb=500\n    shell: "cat {input} > {output}"'
            )
            source = '"fifo"'
        command = COMMAND.replace("MB", str(choose.choice([1, 30]))).replace("NEEDED", str(needed))
        command = command.replace("CORES", "" if kind == "blind" else "{threads}")
        action = {"script": 'script: "tool.py"', "run": f"run: shell({command!r})"}
        params = "heap=lambda wildcards, resources: resources.mem_mb // 1024, " * (kind != "blind")
        lines.append(
            f"rule {kind}_{index}:\n    input: {source}\n"
            f'    output: "out/{index}{"-{k}" * (index == 0)}"\n'
            f"    params: {params}needed={needed}\n"
            f"    threads: {choose.choice([1, 2, 3])}\n"
            f"    retries: {needed - 1 + choose.choice([0, 1])}\n"
            f"    resources: {resources}, tries=lambda wildcards, attempt: attempt\n"
            f"    {action.get(kind, f'shell: {command!r}')}"
        )
    return "\n\n".join(lines) + "\n"


def outcome(workflow, *arguments, plain):
    """All that the attempts were told, and the outputs, of a run from nothing but its history."""
    for folder in ("out", ".snakemake"):
        shutil.rmtree(workflow.folder / folder, ignore_errors=True)
    workflow.write("told", "")
    printed = workflow.run("--cores", 4, "--scheduler", "greedy", *arguments, plain=plain)
    assert "unfitted" not in printed and "fitting failed" not in printed
    outputs = {path.name: path.read_text() for path in (workflow.folder / "out").iterdir()}
    return sorted(workflow.read("told").splitlines()), outputs


MORE = [(None, seed) for seed in range(2, 2 + int(os.environ.get("PHASEFIT_SEEDS", 0)))]


@pytest.mark.parametrize(("version", "seed"), [("oldest", 0), ("newest", 1), *MORE])
def test_a_generated_workflow_runs_as_under_plain_snakemake(tmp_path, version, seed):
    environment = {"PYTHONPATH": str(versions.FOLDER / version)} if version else None
    if version and not (versions.FOLDER / version).is_dir():
        pytest.skip(f"the {version} Snakemake is missing: run python -m tests.snakemake.versions")
    workflow = Workflow.of(tmp_path, generate(seed), {"tool.py": SCRIPT}, environment)
    budget = ["--resources", "mem_mb=20000"] * (seed % 2)
    expected = outcome(workflow, *budget, plain=True)
    for _ in ("first", "fitted"):
        assert outcome(workflow, *budget, plain=False) == expected
    last = workflow.runs().query("session == session.max() and attempt == 1")
    assert (last.reserved_mem_bytes < last.declared_mem_bytes).sum() >= 2


RENAMED = """
    from snakemake.executors import local

    plain = local.run_wrapper
    local.run_wrapper = lambda *arguments: plain(*arguments)
"""


def test_an_unknown_snakemake_runs_unfitted_with_a_warning(tmp_path):
    snakefile = 'rule work:\n    output: touch("done")\n    shell: "true"\n'
    files, environment = {"site/sitecustomize.py": RENAMED}, {"PYTHONPATH": str(tmp_path / "site")}
    printed = Workflow.of(tmp_path, snakefile, files, environment).run("--cores", 1)
    assert "jobs run unfitted" in printed and "run_wrapper" in printed
    assert (tmp_path / "done").exists() and not (tmp_path / ".phasefit").exists()


def test_another_executor_is_asked_for_less_memory_and_for_all_the_time(tmp_path):
    pytest.importorskip("snakemake_executor_plugin_cluster_generic")
    snakefile = """
        rule all:
            input: "a.out", "b.out"

        rule work:
            output: "{name}.out"
            resources: mem_mb=lambda wildcards, attempt: 3000 * attempt, runtime=60
            shell: "./hold 20:0.1; echo {resources.mem_mb} > {output}"
    """
    # This cluster ends every job that has less than 3,000 MB, and does not say why.
    submit = "echo $1 $2 >> asked; [ $1 -ge 3000 ] && sh $3 >&2 && echo success || echo failed"
    workflow = Workflow.of(tmp_path, snakefile, {"submit": submit})
    workflow.run(
        *("--executor", "cluster-generic", "--jobs", 1, "--seconds-between-status-checks", 1),
        *("--cluster-generic-submit-cmd", "sh submit {resources.mem_mb} {resources.runtime}"),
        *("--cluster-generic-status-cmd", "echo", "--scheduler", "greedy"),
    )
    first, fitted, again = (line.split() for line in workflow.read("asked").splitlines())
    assert first == again == ["3000", "60"] and int(fitted[0]) < 1000 and fitted[1] == "60"
    assert workflow.read("a.out") == workflow.read("b.out") == "3000\n"
