from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.utils import validate

from phasefit import registry, user_code
from phasefit.datasets.download import file_name
from phasefit.study import config as settings
from phasefit.study import config_files, plan

try:
    # As a module that is given its config, the pipeline has no file of its own to read.
    if not workflow.modifier.skip_configfile:
        STRICTLY_READ = config_files.of_workflow(workflow)
        config.clear()
        config.update(STRICTLY_READ)
    validate(config, "../schemas/config.schema.yaml")
    GRAPHS, TABLES = (plan.datasets(config, kind) for kind in ("graphs", "tables"))
    SCORED = settings.named_graphs(config["tuner"]["graphs"], GRAPHS, "tuner > graphs")
    plan.check_tuned(config["tuner"]["algorithms"])
    OTHER_RUNS = settings.runs_of(config["compare"])
except WorkflowError as error:
    raise SystemExit(settings.describe_violation(error.__context__)) from None
except ValueError as error:
    raise SystemExit(str(error)) from None

DATASETS = {"graphs": GRAPHS, "tables": TABLES}
ENTRIES = [*GRAPHS.values(), *TABLES.values()]
RESULTS = config["results"].rstrip("/")
LOGS = f"{RESULTS}/logs"
THREAD_COUNTS = settings.thread_counts(config["threads"])
THREADS = max(THREAD_COUNTS)
GPUS = settings.gpus_wanted(config["device"])
ENVIRONMENT = f"../../envs/{'cuda' if GPUS else 'cpu'}.yaml"

# On one machine a timed job runs alone: it takes all of the resource "turns", while any other job
# takes one. "stopwatch" marks the timed rules, whose threads are never refitted.
ALONE = {"slurm_extra": "--exclusive"} if config["exclusive"] else {}
TIMED = {"stopwatch": 1, "turns": 1000, **ALONE}
if workflow.nodes is None:
    workflow.register_resource("stopwatch", 1)
    workflow.register_resource("turns", TIMED["turns"])


wildcard_constraints:
    dataset="[^/]+",
    algorithm="[^/]+",
    corpus="study|whole",


def for_each(datasets, pattern, only=lambda task: True):
    """Return `pattern` filled in for each task of each data set that `only` accepts."""
    return [
        str(pattern).format(algorithm=stem, dataset=name)
        for name, entry in datasets.items()
        for stem, task in entry["tasks"].items()
        if only(task)
    ]


def captions(figures):
    paths = {name: Path(workflow.source_path(f"../report/{name}.rst")) for name in figures}
    return {name: path.read_text("utf-8") for name, path in paths.items()}


def own_captions(figures):
    return {name: user_code.docstring(own["function"]) or name for name, own in figures.items()}


def setting(datasets, key):
    return lambda wildcards: datasets[wildcards.dataset].get(key)


def task(datasets):
    """Look up a job's algorithm, options and code. One that is not in the config has no options."""
    return lambda wildcards: datasets[wildcards.dataset]["tasks"].get(
        wildcards.algorithm
    ) or plan.task(wildcards.algorithm)


def baselines(datasets):
    return lambda wildcards: datasets[wildcards.dataset]["baselines"].get(
        task(datasets)(wildcards)["algorithm"], []
    )


def graph_kernels(wildcards):
    return expand(rules.build_graph.output, algorithm=task(GRAPHS)(wildcards)["algorithm"])


def table_settings(wildcards):
    return {key: TABLES[wildcards.dataset][key] for key in ("components", "covariance")}


def recipe(datasets):
    return lambda wildcards: settings.recipe(datasets[wildcards.dataset])


def origin_of(kind):
    """Look up a data set's file, which is downloaded or local. A generated one has none."""

    def origin(wildcards):
        entry = DATASETS[kind][wildcards.dataset]
        if "url" in entry:
            return [f"{RESULTS}/downloads/{kind}/{entry['name']}/{file_name(entry['url'])}"]
        return [Path(entry["path"]).expanduser()] if "path" in entry else []

    return origin


def download(key):
    return lambda wildcards: DATASETS[wildcards.kind][wildcards.dataset][key]


def table_sweep(algorithm, dataset):
    """Return the sweep that a run on a table needs. k-means has one only at the table's own k."""
    chosen = TABLES[dataset]["tasks"].get(algorithm) or plan.task(algorithm)
    if registry.is_users(algorithm):
        return expand(rules.sweep_table.output, algorithm=algorithm, dataset=dataset)
    is_swept = algorithm == "kmeans" and "components" not in chosen["options"]
    return expand(rules.sweep_kmeans.output, dataset=[dataset] * is_swept)


def options_sweep(wildcards):
    return next(iter(table_sweep(wildcards.algorithm, wildcards.dataset)), [])


def tuner_sweeps(wildcards):
    shares = range(CORPORA[wildcards.corpus]["shares"])
    named = SCORED if wildcards.corpus == "study" else []
    return [
        *expand(rules.sweep_corpus.output, corpus=wildcards.corpus, share=shares),
        *expand(rules.sweep_iterations.output, dataset=named),
    ]


def memory(base_mb, per_input=0, each_dataset=None):
    """Declare a rule's memory until it has a history: a base plus a multiple of its input.

    A data set's own `mem_mb` overrides it, since a generator has no input to go by.
    """

    def mem_mb(wildcards, input):
        entry = each_dataset[wildcards.dataset] if each_dataset else {}
        return entry.get("mem_mb") or base_mb + round(per_input * input.size_mb)

    return mem_mb
