"""Reads NumPy's .npy and .npz files, and SciPy's sparse .npz. Nothing is ever unpickled."""

import zipfile
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from phasefit import memory
from phasefit.datasets.reading import listed
from phasefit.datasets.source import Source
from phasefit.errors import InputError

_MALFORMED = (ValueError, SyntaxError, TokenError, TypeError, KeyError, IndexError, OverflowError)


def read_npy(source: Source) -> np.ndarray:
    """Return the array, which is memory-mapped unless the file is packed."""
    file = source.seekable()
    try:
        if isinstance(file, Path):
            return np.lib.format.open_memmap(file, mode="r")
        return np.lib.format.read_array(file)
    except _MALFORMED as error:
        raise InputError(f"it is not a whole .npy file of numbers ({error})") from error


def read_npz(source: Source) -> Any:
    """Return the sparse matrix of `scipy.sparse.save_npz`, or the one array of `numpy.savez`."""
    from scipy import sparse

    file = source.seekable()
    with zipfile.ZipFile(file) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        memory.require(2 * sum(entry.file_size for entry in archive.infolist()), "unpacking it")
    if "format" not in names and len(names) != 1:
        raise InputError(f"it holds the arrays {listed(names)}. Save the one that you want alone.")
    if not isinstance(file, Path):
        file.seek(0)
    try:
        if "format" not in names:
            with np.load(file) as arrays:
                return np.asarray(arrays[names[0]])
        matrix = sparse.load_npz(file)
        if hasattr(matrix, "check_format"):  # SciPy trusts the indices when it converts.
            matrix.check_format()
        return matrix
    except _MALFORMED as error:
        raise InputError(f"it is not a whole .npz file of numbers ({error})") from error
