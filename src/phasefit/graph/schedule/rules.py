"""Rules of thumb: the trees that decide whatever no schedule and no trained model has."""

import functools

from phasefit.graph.schedule.features import LOCAL
from phasefit.graph.schedule.policy import Split, Tree, by_profile
from phasefit.graph.schedule.traits import Traits

# A grid barrier costs more with more blocks, and regular graphs take many iterations.
BLOCK_SIZE = Split("degree_skew", 1.5, "block_size=1024", "block_size=256")
METHOD = Split("degree_mean", 3, "method=link", "method=sample")
# Where repeats do no harm, checking for them pays only if a vertex is often found several times.
DUPLICATES = Split("degree_mean", 40, "duplicates=none", "duplicates=claim")

_SERIAL, _PARALLEL = "fusion=serial", "fusion=parallel"
# A small graph lies in one core's cache, so a second thread needs more work before it pays. Where
# this shares a small frontier, the CPU's runtime still tries one thread by the clock.
CPU_FUSION = Split(
    "pull",
    0.5,
    Split(
        "vertices",
        100_000,
        Split("work", 10_000, _SERIAL, _PARALLEL),
        Split("work", 1000, _SERIAL, _PARALLEL),
    ),
    Split("edges", 50_000, _SERIAL, _PARALLEL),
)


@functools.cache
def rules_of_thumb(traits: Traits, device: str) -> tuple[Tree, ...]:
    """One tree per concern, direction first."""
    mapping = _on_cpu if device == "cpu" else _on_gpu
    each = {
        name: (_direction(name), *mapping(name), *_stepping(name, device))
        for name in traits.profiles
    }
    for_run = METHOD if traits.methods else for_layout(dense=traits.leading == "dense")
    return (*by_profile(each), for_run, *(BLOCK_SIZE,) * (device == "cuda"))


def _direction(profile: str) -> Tree:
    push, pull = "direction=push", "direction=pull"
    if profile in ("dense", "scattering"):
        return pull if profile == "dense" else push
    if profile == "settling":
        # Pull stops at a vertex's first message, but must look at every vertex not yet reached.
        # It stops early only where the frontier explodes.
        steady, exploding = (Split("edge_balance", least, push, pull) for least in (1.0, 0.05))
        return Split("active_edge_ratio", 0.002, push, Split("growth", 4, steady, exploding))
    if profile == "layered":
        # Pull needs no atomics, so it wins even with somewhat more edges to read.
        out = Split("active_edge_ratio", 0.002, push, Split("edge_balance", 0.3, push, pull))
        return Split("returning", 0.5, out, Split("edge_balance", 0.2, push, pull))
    return Split("active_edge_ratio", 0.5, push, pull)


def _on_cpu(profile: str) -> tuple[Tree, ...]:
    # A thread that keeps its own part of a regular graph's frontier finds it in its own cache.
    balance = Split("degree_skew", 1.5, "balance=static", "balance=dynamic")
    if profile in ("dense", "scattering"):
        return (CPU_FUSION, balance)
    large = Split("active_vertices", 8000, "frontier=queue", "frontier=bitmap")
    large = Split("active_vertex_ratio", 0.02, "frontier=queue", large)
    frontier = Split(
        "pull", 0.5, large, Split("returning", 0.5, "frontier=bitmap", "frontier=queue")
    )
    duplicates: dict[str, Tree] = {"settling": "duplicates=none", "ordered": DUPLICATES}
    return (CPU_FUSION, balance, frontier, duplicates.get(profile, "duplicates=claim"))


def _on_gpu(profile: str) -> tuple[Tree, ...]:
    """Reasoned from the kernel's design, and not yet measured on a card."""
    persistent, threads = "fusion=persistent", "balance=thread"
    fusion = Split("pull", 0.5, Split("active_edges", 512, "fusion=block", persistent), persistent)
    # While threads are to spare, an edge for each is quickest.
    sparse = Split("active_vertices", 30_000, "balance=virtual4", threads)
    regular = Split("degree_mean", 6, sparse, "balance=virtual8")
    if profile == "settling":
        regular = Split("pull", 0.5, regular, threads)
    even = Split("degree_range", 64, regular, "balance=degree")
    if profile in ("dense", "scattering"):
        return (fusion, even)
    large = Split("active_vertex_ratio", 0.06, "frontier=queue", "frontier=bitmap")
    receivers = "frontier=queue" if profile in ("settling", "layered") else "frontier=bitmap"
    writes = Split("active_edges", 100_000, "writes=warp", "writes=block")
    return (fusion, even, Split("pull", 0.5, large, receivers), writes)


def _stepping(profile: str, device: str) -> tuple[Tree, ...]:
    if profile != "ordered":
        return ()
    if device == "cpu":
        return ("stepping=adapt",)
    keep = "stepping=keep"
    # Much work that peters out, with few vertices waiting, is work done more than once.
    long = Split(
        "window_edges", 100_000, keep, Split("active_edges", 4096, "stepping=narrow", keep)
    )
    # Moving the window reads every waiting vertex, which the window's own work must pay for.
    return (
        Split("waiting_ratio", 0.02, long, Split("waiting_ratio", 0.25, keep, "stepping=widen")),
    )


def for_layout(dense: bool) -> Tree:
    """The layout for a program that goes through all edges in each round, or for any other."""
    # Ordering by degree gathers the hubs in cache, but destroys any locality that the ids had.
    local, clustered = "layout=plain", "layout=clustered"
    # A graph with locality gains from patches only once it outgrows the cache.
    mesh: Tree = Split("locality", LOCAL, clustered, Split("edges", 2_000_000, local, clustered))
    if dense:
        local = mesh = "layout=blocked"
    skewed = Split("locality", LOCAL, "layout=degree", local)
    return Split("edges", 100_000, "layout=plain", Split("degree_skew", 4, mesh, skewed))
