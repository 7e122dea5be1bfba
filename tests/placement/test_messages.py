"""Buffers, messages of several pieces, and the calibration that chooses how to send them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasefit.errors import InputError
from phasefit.placement import Allocator
from tests.placement.programs import on_ranks


@given(st.lists(st.integers(0, 9000) | st.sampled_from([4096, 900_000, 3 << 20]), max_size=30))
def test_buffers_are_aligned_apart_and_span_as_few_pages_as_they_can(sizes):
    allocator = Allocator()
    buffers = [allocator.zeros(size) for size in sizes]
    for mark, (buffer, size) in enumerate(zip(buffers, sizes, strict=True), 1):
        assert buffer.size == size and not buffer.any()
        buffer.fill(mark)
        start = buffer.ctypes.data
        if size:
            assert start % 64 == 0
            assert (start + size - 1) // 4096 - start // 4096 == (size - 1) // 4096
    assert all((buffer == mark).all() for mark, buffer in enumerate(buffers, 1))


def test_buffers_have_a_shape_and_a_type_and_bad_ones_are_refused():
    buffer = Allocator().zeros((3, 5), np.float32)
    assert (buffer.shape, buffer.dtype, buffer.flags.writeable) == ((3, 5), np.float32, True)
    for arguments in [(-1,), (4, object), (2**60,)]:
        with pytest.raises(InputError):
            Allocator().zeros(*arguments)


def test_pieces_arrive_by_every_method_and_mistakes_are_named():
    code = """
        import numpy as np
        from mpi4py import MPI
        from phasefit.placement import Message, calibrate
        from phasefit.placement.calibration import Calibration
        from phasefit.placement.cases import METHODS

        comm = MPI.COMM_WORLD
        calibration = calibrate(comm, max_pieces=2, max_bytes=128)
        assert "shared memory" in calibration.transport
        assert comm.allgather(calibration) == [calibration] * 3

        def refused(action, words):
            try:
                action()
            except ValueError as error:
                assert words in str(error), error
            else:
                raise AssertionError(f"no error about {words}")

        def pieces(seed, sizes):
            random = np.random.default_rng(seed)
            return [random.random(size) for size in sizes][::-1]

        layouts = [[], [0, 0], [5], [1, 0, 7, 300], [40_000, 1, 9000], [2] * 70]
        for method in (*METHODS, calibration):
            for sizes in layouts:
                own = pieces(comm.rank, sizes)
                message = Message(comm, own, method)
                if comm.rank:
                    message.send(0, tag=comm.rank)
                else:  # Two senders at once, whose pieces must not mix.
                    for _ in range(2):
                        sender = message.receive()
                        assert all(map(np.array_equal, own, pieces(sender, sizes)))
                comm.Barrier()

            if comm.rank == 1:
                Message(comm, [b"ab", b"cd"], method).send(0)
            if comm.rank == 0:
                longer = Message(comm, [bytearray(2), bytearray(3)], method)
                refused(lambda: longer.receive(1), "sent 4 bytes, where 5")
            comm.Barrier()

        refused(lambda: Message(comm, [b"ab"], "packed").receive(), "read-only")
        refused(lambda: Message(comm, [np.zeros(8)[::2]], "packed"), "contiguous")
        refused(lambda: Message(comm, [b"", 3], "packed"), "piece 1 is not a buffer")
        refused(lambda: Message(comm, [b""], "fastest"), "method must be")
        refused(lambda: calibrate(MPI.COMM_SELF), "two ranks")

        known = Calibration("", {(6, 2): "packed", (12, 2): "separate", (6, 5): "scatter-gather"})
        assert [known.method(n, n * size) for n, size in [(4, 100), (4, 10**6), (900, 64)]] == [
            "packed", "separate", "scatter-gather"
        ]
    """
    done = on_ranks(3, code)
    assert done.returncode == 0, done.stderr
