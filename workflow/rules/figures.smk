RUNS = [
    *for_each(GRAPHS, rules.run_graph.output.times),
    *for_each(TABLES, rules.run_mining.output.times),
]


rule phases:
    input:
        RUNS,
    output:
        runs=f"{RESULTS}/usage/runs.parquet",
        phases=f"{RESULTS}/usage/phases.parquet",
        samples=f"{RESULTS}/usage/samples.parquet",
    log:
        f"{LOGS}/phases.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        rules=sorted(rule.name for rule in workflow.rules if rule.name != "phases"),
    script:
        "../../scripts/phases.py"


rule provenance:
    input:
        RUNS,
    output:
        f"{RESULTS}/provenance.parquet",
    log:
        f"{LOGS}/provenance.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        config=config,
    script:
        "../../scripts/provenance.py"


# Each figure, with the tables that it is drawn from.
FIGURES = {
    "throughput": for_each(GRAPHS, rules.sweep_graph.output[0]),
    "kmeans_options": for_each(TABLES, rules.sweep_kmeans.output[0], only="kmeans"),
    "algorithms": RUNS,
    "timeline": rules.phases.output,
    "trace": for_each(GRAPHS, rules.trace.output[0])[:1],
}
STUDIES = {
    "tuner": {
        "strategies": expand(rules.evaluate.output.winners, corpus="study"),
        "tuner": expand(rules.evaluate.output.scores, corpus="study"),
    },
    **{study: {study: expand(rules.run_benchmark.output, study=study)} for study in BENCHMARKS},
    "placement": dict.fromkeys(["pages", "offsets", "pieces"], TRANSFERS),
}
for study in config["studies"]:
    FIGURES |= STUDIES[study]
if OTHER_RUNS:
    FIGURES["comparison"] = RUNS + OTHER_RUNS


rule figure:
    input:
        lambda wildcards: FIGURES[wildcards.figure],
    output:
        png=report(f"{RESULTS}/figures/{{figure}}.png", caption="../report/{figure}.rst"),
        pdf=f"{RESULTS}/figures/{{figure}}.pdf",
        csv=f"{RESULTS}/figures/{{figure}}.csv",
        tex=f"{RESULTS}/figures/{{figure}}.tex",
    log:
        f"{LOGS}/figure/{{figure}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=10,
    script:
        "../../scripts/figure.py"


rule figures:
    input:
        expand(rules.figure.output, figure=FIGURES),


rule report:
    input:
        figures=expand(rules.figure.output.png, figure=FIGURES),
        inputs=[
            *expand(rules.prepare_graph.output.facts, dataset=GRAPHS),
            *expand(rules.prepare_table.output.facts, dataset=TABLES),
        ],
        measured=RUNS,
        provenance=rules.provenance.output[0],
    output:
        f"{RESULTS}/report.html",
    log:
        f"{LOGS}/report.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        mem_mb=1000,
        runtime=10,
    params:
        captions=captions(FIGURES),
        left_out=[study for study in STUDIES if study not in config["studies"]],
    script:
        "../../scripts/report.py"
