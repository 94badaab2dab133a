"""Raw memory for the window kernels: pointers, scratch, and loads and stores of parts of vectors.

A pointer compiles several times sooner than an array, which carries its shape and counts its references.
``pointer[index]`` and ``pointer + count`` work as in C, and nothing is checked.
To use these, the docstrings are enough: the bodies only emit LLVM.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from glcmnet.kernels.cpu.lanes import (
    I8,
    I32,
    WIDE,
    VectorType,
    broadcast,
    call_llvm,
    converted,
    intrinsic,
    llvm_name,
    shuffle,
)
from glcmnet.kernels.tables import GROUP

Pointer = Any
"""A pointer, in the kernels' annotations. Python passes an array or a tensor in its place."""

_I64 = ir.IntType(64)
_LINE = 64
"""The bytes in a cache line."""


@type_callable(operator.add)
def _moved_type(_: Any) -> Any:
    return lambda left, right: left if isinstance(left, types.CPointer) and isinstance(right, types.Integer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _move(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]])


@intrinsic
def allocate(_: Any, size: Any, like: Any) -> Any:
    """Return uninitialised scratch that starts on a cache line. ``like`` is a pointer or a type such as np.int32."""
    kind = types.CPointer(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = builder.add(builder.mul(values[0], _I64(like.dtype.bitwidth // 8)), _I64(_LINE))
        block = call_llvm(builder, "malloc", I8.as_pointer(), [size])
        skipped = builder.sub(_I64(_LINE), builder.and_(builder.ptrtoint(block, _I64), _I64(_LINE - 1)))
        start = builder.gep(block, [skipped])
        builder.store(block, _slot_before(builder, start))
        return builder.bitcast(start, context.get_value_type(kind))

    return kind(types.intp, like), emit


def _slot_before(builder: Any, start: Any) -> Any:
    return builder.gep(builder.bitcast(start, I8.as_pointer().as_pointer()), [_I64(-1)])


@intrinsic
def release(_: Any, pointers: Any) -> Any:
    """Free a tuple of what ``allocate`` returned."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for pointer in cgutils.unpack_tuple(builder, values[0]):
            call_llvm(builder, "free", ir.VoidType(), [builder.load(_slot_before(builder, pointer))])

    return types.void(pointers), emit


@intrinsic
def clear(_: Any, pointer: Any, count: Any) -> Any:
    """Set ``count`` numbers to 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cgutils.memset(builder, values[0], builder.mul(values[1], _I64(pointer.dtype.bitwidth // 8)), 0)

    return types.void(pointer, types.intp), emit


@intrinsic
def at_address(_: Any, address: Any, like: Any) -> Any:
    """Return an address as a pointer of the same type as ``like``."""
    return like(types.intp, like), lambda c, builder, s, values: builder.inttoptr(values[0], values[1].type)


def _below(context: Any, builder: Any, count: Any, width: int) -> Any:
    """Return the mask of the first ``count`` lanes."""
    limit = broadcast(context, builder, count, types.intp, VectorType(types.int32, width))
    return builder.icmp_signed("<", limit.type(list(range(width))), limit)


def _load_first(context: Any, builder: Any, pointer: Any, count: Any, kind: VectorType) -> Any:
    vector = context.get_value_type(kind)
    pointer, result = builder.bitcast(pointer, vector.as_pointer()), cgutils.alloca_once(builder, vector)
    # Some processors have no masked loads or stores, so whole vectors get a branch of their own.
    with builder.if_else(builder.icmp_signed(">=", count, count.type(kind.width)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(pointer, align=1), result)
        with part:
            operands = [pointer, I32(1), _below(context, builder, count, kind.width), vector(None)]
            builder.store(call_llvm(builder, f"llvm.masked.load.{llvm_name(kind)}.p0", vector, operands), result)
    return builder.load(result)


@intrinsic
def load_some(_: Any, pointer: Any, count: Any) -> Any:
    """Return ``WIDE`` lanes, of which only the first ``count`` are read. The others are 0."""
    kind = VectorType(pointer.dtype, WIDE)
    return kind(pointer, types.intp), lambda c, builder, s, values: _load_first(c, builder, values[0], values[1], kind)


@intrinsic
def store_some(_: Any, pointer: Any, vector: Any, count: Any) -> Any:
    """Write at most ``count`` lanes, converted to the pointer's type."""
    kind = VectorType(pointer.dtype, vector.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, count = converted(context, builder, values[1], vector, kind), values[2]
        target = builder.bitcast(values[0], value.type.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", count, count.type(kind.width)), likely=True) as (whole, part):
            with whole:
                builder.store(value, target, align=1)
            with part:
                operands = [value, target, I32(1), _below(context, builder, count, kind.width)]
                call_llvm(builder, f"llvm.masked.store.{llvm_name(kind)}.p0", ir.VoidType(), operands)

    return types.void(pointer, vector, types.intp), emit


@intrinsic
def load_every(_: Any, pointer: Any, step: Any, extent: Any) -> Any:
    """Return ``WIDE`` numbers that lie ``step`` apart. Those from ``pointer[extent]`` on are not read, and give 0."""
    kind = VectorType(pointer.dtype, WIDE)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, step, extent = values
        vector = context.get_value_type(kind)
        result, done = cgutils.alloca_once(builder, vector), builder.append_basic_block()
        choice = builder.switch(step, builder.append_basic_block())
        for usual in (1, 2, 4):  # shuffling is several times faster than reading lane by lane
            choice.add_case(usual, case := builder.append_basic_block())
            builder.position_at_end(case)
            run = _load_first(context, builder, start, extent, VectorType(pointer.dtype, usual * WIDE))
            builder.store(shuffle(builder, run, run, range(0, usual * WIDE, usual)), result)
            builder.branch(done)
        builder.position_at_end(choice.default)
        builder.store(vector(None), result)
        end = builder.mul(step, step.type(WIDE))
        end = builder.select(builder.icmp_signed("<", extent, end), extent, end)
        with cgutils.for_range_slice(builder, step.type(0), end, step) as (place, lane):
            target = builder.gep(builder.bitcast(result, start.type), [lane])
            builder.store(builder.load(builder.gep(start, [place])), target)
        builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    return kind(pointer, types.intp, types.intp), emit


@intrinsic
def gather(_: Any, table: Any, indices: Any) -> Any:
    """Return ``table[indices]``, for a vector of whole floats."""
    kind = VectorType(table.dtype, indices.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = converted(context, builder, values[1], indices, VectorType(types.int32, indices.width))
        result = ir.Constant(context.get_value_type(kind), ir.Undefined)
        for lane in map(I32, range(indices.width)):
            found = builder.load(builder.gep(values[0], [builder.extract_element(places, lane)]))
            result = builder.insert_element(result, found, lane)
        return result

    return kind(table, indices), emit


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [
            shuffle(builder, parts[k], parts[k + 1], range(2 * parts[0].type.count)) for k in range(0, len(parts), 2)
        ]
    return parts[0]


@intrinsic
def four_groups(_: Any, table: Any, starts: Any) -> Any:
    """Return the ``GROUP`` numbers from each of ``table[starts[0]]`` to ``table[starts[3]]``, as one vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        group = context.get_value_type(VectorType(table.dtype, GROUP)).as_pointer()
        places = (builder.load(builder.gep(values[1], [I32(k)])) for k in range(4))
        pointers = (builder.bitcast(builder.gep(values[0], [place]), group) for place in places)
        return _joined(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return VectorType(table.dtype, 4 * GROUP)(table, starts), emit


@intrinsic
def four_factors(_: Any, pointer: Any) -> Any:
    """Return the next four numbers, each repeated ``GROUP`` times, to multiply ``four_groups`` by."""
    group = VectorType(pointer.dtype, GROUP)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = (builder.load(builder.gep(values[0], [I32(k)])) for k in range(4))
        return _joined(builder, [broadcast(context, builder, number, pointer.dtype, group) for number in numbers])

    return VectorType(pointer.dtype, 4 * GROUP)(pointer), emit


@intrinsic
def group_totals(_: Any, pointer: Any) -> Any:
    """Return the sum of each of the next ``WIDE`` groups of ``GROUP`` floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(VectorType(pointer.dtype, GROUP * WIDE))
        value = builder.load(builder.bitcast(values[0], vector.as_pointer()), align=1)
        while (count := value.type.count) > WIDE:
            value = builder.fadd(*(shuffle(builder, value, value, range(odd, count, 2)) for odd in (0, 1)))
        return value

    return VectorType(pointer.dtype, WIDE)(pointer), emit
