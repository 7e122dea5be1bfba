rule build_kmeans:
    input:
        prepared=rules.prepare_table.output.prepared,
    output:
        f"{RESULTS}/builds/tables/kmeans/{{dataset}}.parquet",
    log:
        f"{LOGS}/build_kmeans/{{dataset}}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=memory(2000, 2),
        runtime=30,
        gpu=GPUS,
    params:
        clusters=setting(TABLES, "components"),
        device=config["device"],
    script:
        "../../scripts/build_kmeans.py"


rule sweep_kmeans:
    input:
        prepared=rules.prepare_table.output.prepared,
        kernels=rules.build_kmeans.output,
    output:
        f"{RESULTS}/sweeps/tables/kmeans/{{dataset}}.parquet",
    log:
        f"{LOGS}/sweep_kmeans/{{dataset}}.log",
    conda:
        ENVIRONMENT
    threads: config["threads"]
    resources:
        mem_mb=memory(2000, 2),
        runtime=60,
        gpu=GPUS,
        stopwatch=1,
    params:
        clusters=setting(TABLES, "components"),
        device=config["device"],
        threads=config["threads"],
        trials=config["sweep"]["trials"],
        repeats=config["repeats"],
    script:
        "../../scripts/sweep_kmeans.py"


rule run_mining:
    input:
        prepared=rules.prepare_table.output.prepared,
        facts=rules.prepare_table.output.facts,
        sweep=options_sweep,
    output:
        times=f"{RESULTS}/runs/tables/{{algorithm}}/{{dataset}}.parquet",
        answer=f"{RESULTS}/answers/tables/{{algorithm}}/{{dataset}}.parquet",
        model_summary=f"{RESULTS}/answers/tables/{{algorithm}}/{{dataset}}.csv",
    log:
        f"{LOGS}/run_mining/{{algorithm}}/{{dataset}}.log",
    conda:
        ENVIRONMENT
    threads: config["threads"]
    resources:
        mem_mb=memory(2000, 4),
        runtime=60,
        gpu=GPUS,
        stopwatch=1,
    params:
        components=setting(TABLES, "components"),
        covariance=setting(TABLES, "covariance"),
        device=config["device"],
        threads=config["threads"],
        repeats=config["repeats"],
    script:
        "../../scripts/run_mining.py"
