"""What numba lacks: typed pointers, atomics, calls by address, and a few single instructions."""

import platform
import time
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# numba types an intrinsic as its definition, whose first parameter callers leave out.
intrinsic: Any = extending.intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)


@intrinsic
def typed(typing: Any, address: Any, kind: Any) -> Any:
    """What lies at an address: a record of this type, or else a pointer to numbers of it."""
    target = kind.instance_type
    result = target if isinstance(target, types.Record) else types.CPointer(target)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.int64, kind), build


@intrinsic
def shifted(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer, `count` elements on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.int64), build


@intrinsic(prefer_literal=True)
def field(typing: Any, record: Any, name: Any) -> Any:
    """A pointer to a record's field."""
    kind, offset = record.typeof(name.literal_value), record.offset(name.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.get_record_member(builder, args[0], offset, context.get_data_type(kind))

    return types.CPointer(kind)(record, name), build


@intrinsic
def frozen(typing: Any, record: Any) -> Any:
    """A private copy of a record. No store can alias it, so its fields stay in registers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        copy = cgutils.alloca_once(builder, context.get_data_type(record))
        copy.align = 8
        cgutils.raw_memcpy(builder, copy, args[0], _I64(record.size), 1)
        return copy

    return record(record), build


@intrinsic
def call(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call the routine at an address. Integers are passed as int64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            context.cast(builder, value, kind, types.int64)
            if isinstance(kind, types.Integer)
            else value
            for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), arguments, strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(types.int64, types.StarArgTuple.from_types(arguments)), build


@intrinsic
def load_acquire(typing: Any, pointer: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.gep(args[0], [args[1]])
        return builder.load_atomic(place, "acquire", pointer.dtype.bitwidth // 8)

    return pointer.dtype(pointer, types.int64), build


@intrinsic
def store_release(typing: Any, pointer: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.gep(args[0], [args[1]])
        builder.store_atomic(args[2], place, "release", pointer.dtype.bitwidth // 8)

    return types.void(pointer, types.int64, pointer.dtype), build


@intrinsic
def compare_and_swap(typing: Any, pointer: Any, index: Any, old: Any, new: Any) -> Any:
    """Store `new` if the element still has the bits of `old`, and say whether it had."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(pointer.dtype.bitwidth)
        place = builder.bitcast(builder.gep(args[0], [args[1]]), bits.as_pointer())
        expected, desired = (builder.bitcast(value, bits) for value in args[2:])
        outcome = builder.cmpxchg(place, expected, desired, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(pointer, types.int64, pointer.dtype, pointer.dtype), build


def _read_modify_write(operation: str) -> Any:
    def atomic(typing: Any, pointer: Any, index: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = builder.gep(args[0], [args[1]])
            return builder.atomic_rmw(operation, place, args[2], "acq_rel")

        return pointer.dtype(pointer, types.int64, pointer.dtype), build

    return intrinsic(atomic)


fetch_add = _read_modify_write("add")
fetch_or = _read_modify_write("or")
exchange = _read_modify_write("xchg")


@intrinsic
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, without a branch to mispredict."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), build


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), build


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), build


@intrinsic
def prefetch(typing: Any, pointer: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        _call_named(builder, "llvm.prefetch.p0", ir.VoidType(), place, _I32(0), _I32(3), _I32(1))

    return types.void(pointer, types.int64), build


@intrinsic
def pause(typing: Any) -> Any:
    """Tell the core that this is a spin loop."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if platform.machine() == "x86_64":
            _call_named(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), build


@intrinsic
def now_ns(typing: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        timespec = cgutils.alloca_once(builder, _I64, size=2)
        _call_named(builder, "clock_gettime", _I32, _I32(time.CLOCK_MONOTONIC), timespec)
        seconds, nanoseconds = (builder.load(builder.gep(timespec, [_I64(i)])) for i in (0, 1))
        return builder.add(builder.mul(seconds, _I64(10**9)), nanoseconds)

    return types.int64(), build


def _call_named(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)
