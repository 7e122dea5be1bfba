"""The CPU's kernels for k-means with many centres or columns, and for sparse rows.

Distance bounds let k-means skip most rows, and the rest lie scattered. Neither a translated loop
nor BLAS can take scattered rows without a copy, so these kernels are written for numba. They are
compiled once for each type and layout of the rows, whatever the shape.
"""
