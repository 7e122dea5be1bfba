"""Running a kernel on all threads, each taking shares of the rows until none is left.

k-means++ makes two short passes for each seed. Waking Python threads would take as long as such a
pass, so the kernels go to the threads that wait for translated loops, and run without the GIL.
Those threads call a C function with one pointer. So the kernel's arguments are first written to
memory, and a small generated function reads them back and calls it for each share.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from phasefit.device.cpu import jit
from phasefit.mining.cpu.simd import intrinsic
from phasefit.reductions.cpu import team

# Shares start at multiples of this, so that no two threads write to one block of rows.
BLOCK_ROWS = 64
SHARES_PER_THREAD = 4
# In vector instructions. Less work does not repay a second thread, and more would delay Ctrl-C.
_LEAST_FOR_THREADS, _MOST_AT_ONCE = 30_000, 500_000_000

# The words of a job. The shares' first and last rows follow the arguments.
_TAKEN, _SHARES, _KERNEL, _ARGUMENTS, _RANGES = 0, 1, 2, 8, 256
_WORD = ir.IntType(64)
_NO_SIGNALS = (ctypes.c_int64 * 8)()  # Python looks for signals between rounds instead.
_addresses: dict[tuple[Any, int], int] = {}


class Shares:
    """`count` fixed shares of so many rows, for up to `threads` threads."""

    def __init__(self, rows: int, count: int, threads: int) -> None:
        self.count, self.threads, self._rows = count, min(threads, count), rows
        self._job = np.zeros(_RANGES + 2 * count, np.int64)
        self._job[_SHARES] = count
        # Each thread is given its number and the job.
        self._frames = np.array([(n, self._job.ctypes.data) for n in range(self.threads)], np.int64)
        self._first_frame = self._frames.ctypes.data

    def run(self, kernel: Any, cost: float, *arguments: Any) -> None:
        """Call `kernel(thread, share, start, stop, *arguments)` on ranges that cover the rows.

        `cost` is of all calls together. No two threads have the same share at once.
        """
        job, worker = self._job, _bind(self._job, arguments)
        if (kernel, worker) not in _addresses:
            _addresses[kernel, worker] = _compile(kernel, arguments)
        job[_KERNEL] = _addresses[kernel, worker]
        rounds = 1 + int(cost // (self.threads * _MOST_AT_ONCE))
        for ranges in _ranges(self._rows, self.count, rounds):
            job[_TAKEN], job[_RANGES:] = 0, ranges
            if self.threads > 1 and cost >= _LEAST_FOR_THREADS:
                frames, watch = self._frames, ctypes.addressof(_NO_SIGNALS)
                team.spread(worker, self._first_frame, frames.strides[0], len(frames) - 1, watch)
            else:
                _callable(worker)(self._first_frame)


@functools.lru_cache(maxsize=16)
def _ranges(rows: int, shares: int, rounds: int) -> np.ndarray:
    """For each round, the start and the stop of each share's part."""
    parts, blocks = shares * rounds, -(-rows // BLOCK_ROWS)
    edges = np.minimum(np.arange(parts + 1) * blocks // parts * BLOCK_ROWS, rows)
    pairs = np.column_stack([edges[:-1], edges[1:]]).reshape(shares, rounds, 2)
    return pairs.transpose(1, 0, 2).reshape(rounds, -1)


@functools.cache
def _callable(address: int) -> Callable[[int], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)


def _kernel_types(arguments: Any) -> tuple[Any, ...]:
    return (*[types.intp] * 4, *arguments)


def _compile(kernel: Any, arguments: tuple[Any, ...]) -> int:
    """The address of the kernel's code for such arguments."""
    signature = _kernel_types(map(numba.typeof, arguments))
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def _store(_: Any, job: Any, arguments: Any) -> Any:
    """Write the arguments into the job, and return the address of a worker that can read them."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        assert context.get_abi_sizeof(values[1].type) <= 8 * (_RANGES - _ARGUMENTS)
        words = context.make_array(job)(context, builder, values[0]).data
        place = builder.gep(words, [_WORD(_ARGUMENTS)])
        builder.store(values[1], builder.bitcast(place, values[1].type.as_pointer()))
        return builder.ptrtoint(_worker(context, builder.module, arguments), _WORD)

    return types.intp(job, arguments), generate


@jit(_nrt=False, no_cfunc_wrapper=True)
def _bind(job: np.ndarray, arguments: tuple[Any, ...]) -> int:
    return _store(job, arguments)


def _worker(context: Any, module: ir.Module, arguments: Any) -> ir.Function:
    """A function of a thread's frame, which takes the next share while there is one."""
    worker = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()]), "take_shares"
    )
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())

    def word(words: Any, number: Any) -> Any:
        return builder.gep(words, [_WORD(number) if isinstance(number, int) else number])

    thread, address = (builder.load(word(worker.args[0], n)) for n in (0, 1))
    job, signature = builder.inttoptr(address, _WORD.as_pointer()), _kernel_types(arguments)
    function_type = context.call_conv.get_function_type(types.none, signature)
    kernel = builder.inttoptr(builder.load(word(job, _KERNEL)), function_type.as_pointer())
    stored = builder.bitcast(word(job, _ARGUMENTS), context.get_value_type(arguments).as_pointer())
    values = cgutils.unpack_tuple(builder, builder.load(stored), len(arguments))

    take, work, done = (worker.append_basic_block() for _ in range(3))
    builder.branch(take)
    builder.position_at_end(take)
    share = builder.atomic_rmw("add", word(job, _TAKEN), _WORD(1), "monotonic")
    builder.cbranch(builder.icmp_signed("<", share, builder.load(word(job, _SHARES))), work, done)
    builder.position_at_end(work)
    pair = word(word(job, _RANGES), builder.add(share, share))
    ends = [builder.load(word(pair, n)) for n in (0, 1)]
    context.call_conv.call_function(
        builder, kernel, types.none, signature, [thread, share, *ends, *values]
    )
    builder.branch(take)
    builder.position_at_end(done)
    builder.ret_void()
    return worker
