"""The operators that graph algorithms are written in, and the compiler for such programs.

A program is a *driver*, which calls operators such as `g.edge_map`, and the functions that it
passes to them. `interface` declares what a driver may call, and `nodes` has the IR.
`translation.translate` runs these stages in order:

    lowering, driver_lowering   Python to IR, with a statement for each operator call
    vertex_analysis             finds the values that are vertices, to remove bounds checks
    updates, races              recognise atomic updates, and refuse data races
    driver_passes               optimise across calls, as in a loop to a fixed point
    predication                 gives an edge function a guard and a form without branches
    fusion                      fuses an edge map with the vertex map after it
    flattening                  linearises arrays, and makes the driver resumable
"""

from phasefit.graph.operators.interface import (
    EdgeArray,
    Operators,
    Vertex,
    VertexArray,
    Vertices,
)

__all__ = ["EdgeArray", "Operators", "Vertex", "VertexArray", "Vertices"]
