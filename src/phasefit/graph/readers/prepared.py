"""A graph that `Graph.save` wrote."""

from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers.request import Request
from phasefit.graph.storage import Graph


def read(source: Source, request: Request) -> Graph:
    if source.is_packed:
        raise InputError("a prepared graph is mapped into memory, so unpack it first")
    if request.parallel != "min":
        raise InputError("its repeated edges were merged when it was prepared. Read the original.")
    request.reading.format = "a prepared graph"
    return Graph.load(source.path)
