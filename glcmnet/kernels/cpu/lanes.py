"""A SIMD vector type for Numba.

The kernels scatter whole vectors into histograms, which no auto-vectoriser finds. LLVM maps these
portable vectors onto whatever the processor has (AVX-512, AVX2, NEON).
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

Lanes = Any
"""A vector, in the kernels' annotations. It exists in compiled code only."""

intrinsic: Any = extending.intrinsic  # its own annotations count the typing context as an argument

_I8, _I32 = ir.IntType(8), ir.IntType(32)
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]

WIDE = 16 if "+avx512bw" in _FEATURES else 8
"""The usual number of lanes: float32s in a register. More would only add lanes that most updates leave idle."""


class _Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Lanes({dtype} x {width})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, wanted: _Vector) -> Any:
    if isinstance(given, _Vector):
        return value
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    value = builder.insert_element(blank, context.cast(builder, value, given, wanted.dtype), _I32(0))
    return _shuffle(builder, value, blank, [0] * wanted.width)


def _common(*kinds: Any) -> _Vector | None:
    """Return the one vector type among operands; scalars take that type and never widen it."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
    return next(iter(vectors)) if [type(kind) for kind in vectors] == [_Vector] else None


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    wanted: Any = _common(*kinds)
    return [_broadcast(context, builder, *pair, wanted) for pair in zip(values, kinds, strict=True)]


def _define(function: Any, on_floats: str, on_integers: str, comparison: str = "") -> None:
    @type_callable(function)
    def result_type(_: Any) -> Callable[[Any, Any], Any]:
        def typer(left: Any, right: Any) -> Any:
            kind = _common(left, right)
            return _Vector(types.boolean, kind.width) if kind and comparison else kind

        return typer

    @lower_builtin(function, _Vector, _Vector)
    @lower_builtin(function, _Vector, types.Number)
    @lower_builtin(function, types.Number, _Vector)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind: Any = _common(*signature.args)
        emit = getattr(builder, on_floats if isinstance(kind.dtype, types.Float) else on_integers)
        operands = _operands(context, builder, signature.args, values)
        return emit(comparison, *operands) if comparison else emit(*operands)


for _name, _float, _integer in [("add", "fadd", "add"), ("sub", "fsub", "sub"), ("mul", "fmul", "mul")]:
    _define(getattr(operator, _name), _float, _integer)
    _define(getattr(operator, f"i{_name}"), _float, _integer)
_define(operator.truediv, "fdiv", "sdiv")
_define(operator.and_, "", "and_")
_define(operator.rshift, "", "ashr")
_define(operator.gt, "fcmp_ordered", "icmp_signed", ">")
_define(operator.eq, "fcmp_ordered", "icmp_signed", "==")


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _loader(width: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """Return the vector at a flat index of a contiguous array. Bounds are not checked."""
        kind = _Vector(array.dtype, width)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = _pointer(context, builder, array, values[0], values[1], context.get_value_type(kind))
            return builder.load(pointer, align=1)

        return kind(array, types.intp), emit

    return load


load, load8, load32 = _loader(WIDE), _loader(8), _loader(32)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector, converted to the array's type, at a flat index. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = _convert(context, builder, values[2], vector, _Vector(array.dtype, vector.width))
        builder.store(value, _pointer(context, builder, array, values[0], values[1], value.type), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """Return the number at a flat index, without Numba's costly handling of negative indices."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(array.dtype)
        return builder.load(_pointer(context, builder, array, values[0], values[1], element))

    return array.dtype(array, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching a cache line that will be written. An index out of bounds does no harm."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values[0], values[1], _I8)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(1), _I32(3), _I32(1)])

    return types.void(array, types.intp), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return one lane."""
    return vector.dtype(vector, types.intp), lambda c, builder, s, values: builder.extract_element(*values)


def _convert(context: Any, builder: Any, value: Any, given: _Vector, wanted: _Vector) -> Any:
    if given == wanted:
        return value
    grows = wanted.dtype.bitwidth > given.dtype.bitwidth
    emit = {
        (True, True): builder.fpext if grows else builder.fptrunc,
        (True, False): builder.fptosi,
        (False, True): builder.sitofp,
        (False, False): builder.sext if grows else builder.trunc,
    }[isinstance(given.dtype, types.Float), isinstance(wanted.dtype, types.Float)]
    return emit(value, context.get_value_type(wanted))


@intrinsic
def convert(_: Any, vector: Any, like: Any) -> Any:
    """Convert each lane to the element type of ``like``, an array or a vector."""
    kind = _Vector(like.dtype, vector.width)
    return kind(vector, like), lambda c, builder, s, values: _convert(c, builder, values[0], vector, kind)


@intrinsic
def reinterpret(_: Any, vector: Any) -> Any:
    """Read the bits of floats as integers, or the reverse."""
    family = "int" if isinstance(vector.dtype, types.Float) else "float"
    kind = _Vector(getattr(types, f"{family}{vector.dtype.bitwidth}"), vector.width)
    return kind(vector), lambda c, builder, s, values: builder.bitcast(values[0], c.get_value_type(kind))


def _zeros(width: int) -> Any:
    @intrinsic
    def zeros(_: Any, like: Any) -> Any:
        """Return zeros of the element type of ``like``."""
        kind = _Vector(like.dtype, width)
        return kind(like), lambda context, b, s, v: ir.Constant(context.get_value_type(kind), None)

    return zeros


zeros, zeros32 = _zeros(WIDE), _zeros(32)


def _pick_bytes(builder: Any, table: Any, index: Any) -> Any:
    """Look up 16-bit entries with AVX2's byte shuffle, which knows 16 entries and gives 0 for a negative index."""
    row = ir.VectorType(_I8, 32)
    pick = cgutils.get_or_insert_function(builder.module, ir.FunctionType(row, [row] * 2), "llvm.x86.avx2.pshuf.b")
    places, planes = builder.trunc(index, row), []
    for byte in range(2):
        found = before = row(None)
        for start in range(0, 64, 16):  # each quarter of the table cancels the one before it
            quarter = _shuffle(builder, table, table, [2 * (start + k % 16) + byte for k in range(32)])
            picked = builder.call(pick, [builder.xor(quarter, before), builder.sub(places, row([start] * 32))])
            found, before = builder.xor(found, picked), quarter
        planes.append(found)
    return builder.bitcast(
        _shuffle(builder, planes[0], planes[1], [k // 2 + 32 * (k % 2) for k in range(64)]), index.type
    )


@intrinsic
def lookup64(_: Any, table: Any, indices: Any) -> Any:
    """Return ``table[indices % 64]``, for 32 indices into an int16 table or ``WIDE`` into an int32 one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index, width = values[1], indices.width
        if WIDE == 8 and width == 32 and "+avx2" in _FEATURES:
            whole = builder.load(
                _pointer(context, builder, table, values[0], _I32(0), ir.VectorType(_I8, 128)), align=1
            )
            return _pick_bytes(builder, whole, index)
        if WIDE == 8:
            result = ir.Constant(index.type, ir.Undefined)
            for k in map(_I32, range(width)):
                place = builder.and_(builder.extract_element(index, k), index.type.element(63))
                found = builder.load(_pointer(context, builder, table, values[0], place, index.type.element))
                result = builder.insert_element(result, found, k)
            return result
        # The table fits a few registers, and one instruction picks from two of them.
        name = f"llvm.x86.avx512.vpermi2var.{'hi' if width == 32 else 'd'}.512"
        pick = cgutils.get_or_insert_function(builder.module, ir.FunctionType(index.type, [index.type] * 3), name)
        pointers = (_pointer(context, builder, table, values[0], _I32(k), index.type) for k in range(0, 64, width))
        parts = [builder.load(pointer, align=1) for pointer in pointers]
        lower = builder.call(pick, [parts[0], index, parts[1]])
        if width == 32:
            return lower
        in_lower = builder.icmp_unsigned("==", builder.and_(index, index.type([32] * 16)), index.type(None))
        return builder.select(in_lower, lower, builder.call(pick, [parts[2], index, parts[3]]))

    return indices(table, indices), emit


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, signature.args[1:], values[1:]))

    kind: Any = _common(chosen, otherwise)
    return kind(condition, chosen, otherwise), emit


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, fused where the processor can."""
    kind: Any = _common(left, right, addend)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.args, values)
        if isinstance(kind.dtype, types.Integer):
            return builder.add(builder.mul(*operands[:2]), operands[2])
        vector = context.get_value_type(kind)
        name = f"llvm.fmuladd.v{kind.width}f{kind.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
        return builder.call(function, operands)

    return kind(left, right, addend), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of float lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            halves = (_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value = builder.fadd(*halves)
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), emit


@intrinsic
def transpose8(_: Any, source: Any, start: Any, step: Any, target: Any, to: Any, target_step: Any) -> Any:
    """Copy an 8×8 block transposed. Rows lie ``step`` and ``target_step`` elements apart."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(_Vector(source.dtype, 8))

        def row_pointers(kind: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            indices = (builder.add(first, builder.mul(apart, apart.type(row))) for row in range(8))
            return [_pointer(context, builder, kind, array, index, vector) for index in indices]

        rows = [builder.load(pointer, align=1) for pointer in row_pointers(source, *values[:3])]
        for bit in (1, 2, 4):  # swap one bit of the row number with that of the column
            rows = [
                _shuffle(
                    builder, rows[r & ~bit], rows[r | bit], [c & ~bit | r & bit | 8 * bool(c & bit) for c in range(8)]
                )
                for r in range(8)
            ]
        for row, pointer in zip(rows, row_pointers(target, *values[3:]), strict=True):
            builder.store(row, pointer, align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit
