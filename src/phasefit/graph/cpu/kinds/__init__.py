"""One module per kind of program.

Each has the steps `begin` and `step`, which serve every program of the kind, and
`kernels(program)`, which specialises the loops that touch values. Keys are fields of the state.
"""
