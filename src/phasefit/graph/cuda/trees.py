"""Packs a policy's decision trees into the Choice and Node structs of kernel/state.cuh."""

import numpy as np

from phasefit.graph.schedule.policy import LEAF, OPEN, Tables

NODE = np.dtype([("feature", "i4"), ("threshold", "f4"), ("below", "u4"), ("above", "u4")])

_BITS_PER_PATTERN = 4


def pack_choices(rows: np.ndarray) -> np.ndarray:
    """Pack each row of candidate numbers into one word. An open pattern becomes 0."""
    shifts = _BITS_PER_PATTERN * np.arange(rows.shape[-1])
    return (np.maximum(rows, 0) << shifts).sum(axis=-1).astype(np.uint32)


def pack_nodes(tables: Tables) -> np.ndarray:
    """Return an array of NODE: a copy of each tree's root, in order, and then all the nodes.

    No two choices conflict on a GPU, so the kernel does not need `tables.valid`.
    """
    is_leaf, shift = tables.feature == LEAF, len(tables.roots)
    decided = pack_choices(np.where(tables.leaves == OPEN, 0, 2**_BITS_PER_PATTERN - 1))
    nodes = np.empty(len(is_leaf), NODE)
    nodes["feature"], nodes["threshold"] = tables.feature, tables.threshold
    nodes["below"] = np.where(is_leaf, decided, tables.below + shift)
    nodes["above"] = np.where(is_leaf, pack_choices(tables.leaves), tables.above + shift)
    return np.concatenate([nodes[tables.roots], nodes])
