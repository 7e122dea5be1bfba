"""`phasefit graph`: one algorithm on one graph file."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from phasefit import registry
from phasefit.cli import flags
from phasefit.cli.output import check_destinations, write
from phasefit.errors import InputError

if TYPE_CHECKING:
    from phasefit.graph import Graph

_SUFFIXES = (".csv", ".tsv", ".parquet")


def _option(name: str, text: str) -> Any:
    takers = [entry.name for entry in registry.ALGORITHMS.values() if name in entry.options]
    return typer.Option(_flag(name), help=text, rich_help_panel=f"For {' and '.join(takers)}")


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def graph(
    algorithm: Annotated[
        str,
        typer.Argument(help=f"{', '.join(registry.ALGORITHMS)}, or your own as module:function."),
    ],
    file: Annotated[Path, typer.Argument(help="A graph file, which may be compressed.")],
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--source",
            "-s",
            help="A vertex id. For a search, by default the smallest. "
            "For betweenness it may be repeated, and by default is every vertex.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file. Else CSV is printed."),
    ] = None,
    directed: flags.Directed = None,
    columns: flags.Columns = None,
    parallel: flags.Parallel = "min",
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    schedule: Annotated[
        str | None, typer.Option(help="Choices to fix, like direction=pull,frontier=bitmap.")
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(help="Write each iteration's features, choice and time here.")
    ] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check the answer with SciPy.")] = False,
    damping: Annotated[float | None, _option("damping", "By default 0.85.")] = None,
    tol: Annotated[float | None, _option("tol", "On the L1 change; 1e-6.")] = None,
    max_iter: Annotated[int | None, _option("max_iter", "The most rounds; 100.")] = None,
    personalization: Annotated[
        list[str] | None,
        _option("personalization", "ID or ID=SHARE of the jumps. May be repeated."),
    ] = None,
    weighted: Annotated[bool, _option("weighted", "Use the edges' weights.")] = False,
    target: Annotated[str | None, _option("target", "The vertex id at which it ends.")] = None,
    resolution: Annotated[
        float | None, _option("resolution", "Higher gives smaller communities; 1.")
    ] = None,
    seed: Annotated[int | None, _option("seed", "Fixes the random order.")] = None,
    further: flags.Further = None,
    format: flags.Format = None,
    named: flags.Named = None,
    bipartite: flags.Bipartite = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    skip_lines: flags.SkipLines = 0,
) -> None:
    """Run one graph algorithm, and write a table with a row for each vertex id, or step of a path.

    Example: phasefit graph sssp roads.gr.gz --source 1 -o distances.csv
    """
    from phasefit import device as devices
    from phasefit.graph import readers, traced
    from phasefit.progress import step
    from phasefit.study import answers

    chosen = registry.find(algorithm if registry.is_users(algorithm) else algorithm.lower())
    options = flags.given(
        damping=damping,
        tol=tol,
        max_iter=max_iter,
        personalization=_shares(personalization or []) or None,
        weighted=weighted or None,
        target=target,
        resolution=resolution,
        seed=seed,
    )
    options |= flags.assignments(further)
    # Whatever can be refused is refused before a long read.
    chosen.check_options(options, _flag)
    _check_sources(chosen, sources or [])
    devices.resolve(device)
    if chosen.gives_path and "target" not in options:
        raise InputError(f"{chosen.name} needs a --target")
    if schedule and "schedule" not in chosen.parameters:
        raise InputError(f"{chosen.name} takes no --schedule")
    if verify and not chosen.description.verify:
        raise InputError(f"{chosen.name} has no verifier. Give it one with phasefit.describe.")
    # Weights and a user's options may add patterns, which only the run itself can check.
    if schedule and chosen.module and not (weighted or chosen.gives_path):
        _check_schedule(chosen, schedule, device)
    check_destinations(file, output, trace, suffixes=_SUFFIXES)

    with step("load"):
        loaded, reading = readers.load(
            file,
            directed=directed,
            columns=flags.split_columns(columns),
            parallel=parallel,
            format=format,
            named=named,
            bipartite=bipartite,
            separator=separator,
            decimal=decimal,
            header=header,
            skip_lines=skip_lines,
        )
    typer.echo(f"{file}: {loaded!r}, {reading}", err=True)
    arguments = _start(chosen, loaded, sources or []) | chosen.with_own_ids(loaded, options)
    tracing: Any = traced() if trace else nullcontext([])
    with step("run"), tracing as traces:
        result = answers.of(chosen, chosen.call(loaded, device, arguments, schedule=schedule))
    if verify:
        chosen.verify(loaded, result, **arguments)
        typer.echo("The answer is verified.", err=True)
    # A bar would draw over a table that goes to the terminal.
    with step("save") if output else nullcontext():
        ids, values = (result, range(len(result))) if chosen.gives_path else (loaded.ids, result)
        arrays = answers.parts(answers.by_vertex(values, ids), chosen.column)
        columns_found = {name: array for name, array in arrays.items() if array.shape == ids.shape}
        for name in [name for name in arrays if name not in columns_found]:
            typer.echo(f"{name}: {arrays[name]}", err=bool(columns_found))
        if columns_found:
            write({"id": ids, **columns_found}, output)
        if trace:
            import pandas as pd

            steps = pd.concat(traces) if traces else pd.DataFrame()
            write({name: column.to_numpy() for name, column in steps.items()}, trace)


def _check_schedule(chosen: registry.Algorithm, schedule: str, device: str) -> None:
    from phasefit.device import resolve
    from phasefit.graph.schedule.text import parse

    if chosen.program is not None:
        parse(schedule, chosen.program, resolve(device))


def _shares(texts: list[str]) -> dict[str, float]:
    """Return ids and their shares, from words such as `ana` and `bo=2.5`."""
    shares: dict[str, float] = {}
    for text in texts:
        vertex, share = text.rsplit("=", 1) if "=" in text else (text, "1")
        try:
            shares[vertex] = shares.get(vertex, 0) + float(share)
        except ValueError:
            raise InputError(f"--personalization takes ID or ID=SHARE, not {text!r}") from None
    return shares


def _check_sources(chosen: registry.Algorithm, sources: list[str]) -> None:
    if sources and chosen.start is None:
        raise InputError(f"{chosen.name} takes no --source")
    if len(sources) > 1 and not chosen.vertex_parameters[chosen.start or ""]:
        raise InputError(f"{chosen.name} takes one --source, not {len(sources)}")


def _start(chosen: registry.Algorithm, loaded: "Graph", sources: list[str]) -> dict[str, Any]:
    """Return the algorithm's source argument by name, or {} if it needs none."""
    ids = [loaded.parse_id(text) for text in sources]
    if chosen.start is None:
        return {}
    if chosen.vertex_parameters[chosen.start]:
        return {chosen.start: ids} if ids else {}
    if not ids:
        ids = loaded.ids[:1].tolist() or [0]
        typer.echo(f"From vertex {ids[0]}. Choose another with --source.", err=True)
    return {chosen.start: ids[0]}
