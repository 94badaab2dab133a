"""A SIMD vector type for Numba.

The kernels scatter whole vectors into histograms, which no auto-vectoriser finds. LLVM maps these
portable vectors onto whatever the processor has (AVX-512, AVX2, NEON). A vector is a row of numbers,
its lanes, and exists only inside compiled code:

>>> import numba, numpy as np
>>> @numba.njit
... def sum_of_positives(values):  # whose length is a multiple of WIDE
...     sums = zeros(values)
...     for start in range(0, len(values), WIDE):
...         vector = load(values, start)
...         sums += where(vector > 0, vector, 0)
...     return total(sums)
>>> sum_of_positives(np.arange(-28.0, 4.0))
6.0

What it offers:

- Making vectors: ``load`` and ``zeros`` give ``WIDE`` lanes, ``load8`` gives 8, ``load32`` and ``zeros32`` give 32,
  and ``load_line`` gives as many as fill 64 bytes.
- Lane by lane: ``+ - * / & >> > >= ==``, ``abs``, ``where``, ``minimum``, ``maximum``, ``floor``, ``rint``, ``fma``,
  ``convert`` and ``reinterpret``. A plain number stands for a vector full of it.
- Reading vectors: ``store``, ``lane`` and ``total``.
- On arrays and pointers: ``peek``, ``transpose8``, and ``prefetch`` or ``read_ahead`` for what is soon written or
  read. ``memory.py`` has the loads and stores that do more.

Indices are flat and never checked. To use these, the docstrings are enough: the bodies only emit LLVM.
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

I8, I32 = ir.IntType(8), ir.IntType(32)
CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]

WIDE = 16 if "+avx512bw" in CPU_FEATURES else 8
"""The usual number of lanes: float32s in a register. More would only add lanes that most updates leave idle."""


class VectorType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"Lanes({dtype} x {width})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(order)), order))


def broadcast(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    value = builder.insert_element(blank, context.cast(builder, value, given, wanted.dtype), I32(0))
    return shuffle(builder, value, blank, [0] * wanted.width)


def _common(*kinds: Any) -> VectorType | None:
    """Return the one vector type among operands; scalars take that type and never widen it."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
    return next(iter(vectors)) if [type(kind) for kind in vectors] == [VectorType] else None


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    wanted: Any = _common(*kinds)
    return [broadcast(context, builder, *pair, wanted) for pair in zip(values, kinds, strict=True)]


def _define(function: Any, on_floats: str, on_integers: str, comparison: str = "") -> None:
    @type_callable(function)
    def result_type(_: Any) -> Callable[[Any, Any], Any]:
        def typer(left: Any, right: Any) -> Any:
            kind = _common(left, right)
            return VectorType(types.boolean, kind.width) if kind and comparison else kind

        return typer

    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.Number)
    @lower_builtin(function, types.Number, VectorType)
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
_define(operator.ge, "fcmp_ordered", "icmp_signed", ">=")
_define(operator.eq, "fcmp_ordered", "icmp_signed", "==")


def pointer_to(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = array if isinstance(kind, types.CPointer) else context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _loader(width: int | None) -> Any:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """Return the vector at a flat index of a contiguous array. Bounds are not checked."""
        kind = VectorType(array.dtype, width or 512 // array.dtype.bitwidth)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = pointer_to(context, builder, array, values[0], values[1], context.get_value_type(kind))
            return builder.load(pointer, align=1)

        return kind(array, types.intp), emit

    return load


load, load8, load32, load_line = _loader(WIDE), _loader(8), _loader(32), _loader(None)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector, converted to the array's type, at a flat index. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = converted(context, builder, values[2], vector, VectorType(array.dtype, vector.width))
        builder.store(value, pointer_to(context, builder, array, values[0], values[1], value.type), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """Return the number at a flat index, without Numba's costly handling of negative indices."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_value_type(array.dtype)
        return builder.load(pointer_to(context, builder, array, values[0], values[1], element))

    return array.dtype(array, types.intp), emit


def _prefetcher(for_writing: bool) -> Any:
    @intrinsic
    def prefetch(_: Any, array: Any, index: Any) -> Any:
        """Start fetching a cache line. An index out of bounds does no harm."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = pointer_to(context, builder, array, values[0], values[1], I8)
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, I32(int(for_writing)), I32(3), I32(1)])

        return types.void(array, types.intp), emit

    return prefetch


prefetch, read_ahead = _prefetcher(True), _prefetcher(False)


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return one lane."""
    return vector.dtype(vector, types.intp), lambda c, builder, s, values: builder.extract_element(*values)


@intrinsic
def settled(_: Any, vector: Any) -> Any:
    """Return a vector as it is, but keep the compiler from regrouping the sum that made it with one that uses it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder._insert(result := ir.Instruction(builder.block, values[0].type, "freeze", values))
        return result

    return vector(vector), emit


def converted(context: Any, builder: Any, value: Any, given: VectorType, wanted: VectorType) -> Any:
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
    kind = VectorType(like.dtype, vector.width)
    return kind(vector, like), lambda c, builder, s, values: converted(c, builder, values[0], vector, kind)


@intrinsic
def reinterpret(_: Any, vector: Any) -> Any:
    """Read the bits of floats as integers, or the reverse."""
    family = "int" if isinstance(vector.dtype, types.Float) else "float"
    kind = VectorType(getattr(types, f"{family}{vector.dtype.bitwidth}"), vector.width)
    return kind(vector), lambda c, builder, s, values: builder.bitcast(values[0], c.get_value_type(kind))


def _zeros(width: int) -> Any:
    @intrinsic
    def zeros(_: Any, like: Any) -> Any:
        """Return zeros of the element type of ``like``."""
        kind = VectorType(like.dtype, width)
        return kind(like), lambda context, b, s, v: ir.Constant(context.get_value_type(kind), None)

    return zeros


zeros, zeros32 = _zeros(WIDE), _zeros(32)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, signature.args[1:], values[1:]))

    kind: Any = _common(chosen, otherwise)
    return kind(condition, chosen, otherwise), emit


def _chooser(comparison: str) -> Any:
    @intrinsic
    def choose(_: Any, left: Any, right: Any) -> Any:
        """Return the smaller or the larger of each two lanes, and ``right`` where either is NaN."""
        kind: Any = _common(left, right)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = _operands(context, builder, signature.args, values)
            compare = builder.fcmp_ordered if isinstance(kind.dtype, types.Float) else builder.icmp_signed
            return builder.select(compare(comparison, *operands), *operands)

        return kind(left, right), emit

    return choose


minimum, maximum = _chooser("<"), _chooser(">")


def call_llvm(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    """Call a function that LLVM or the C library provides."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def llvm_name(kind: VectorType) -> str:
    return f"v{kind.width}{'f' if isinstance(kind.dtype, types.Float) else 'i'}{kind.dtype.bitwidth}"


def _on_floats(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}.{llvm_name(signature.return_type)}", values[0].type, values)

    return emit


@intrinsic
def floor(_: Any, vector: Any) -> Any:
    return vector(vector), _on_floats("floor")


@intrinsic
def rint(_: Any, vector: Any) -> Any:
    """Round to whole numbers, with halves going to the even one."""
    return vector(vector), _on_floats("rint")


type_callable(abs)(lambda _: lambda vector: vector if isinstance(vector, VectorType) else None)
lower_builtin(abs, VectorType)(_on_floats("fabs"))


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, fused where the processor can."""
    kind: Any = _common(left, right, addend)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.args, values)
        if isinstance(kind.dtype, types.Integer):
            return builder.add(builder.mul(*operands[:2]), operands[2])
        return _on_floats("fmuladd")(context, builder, signature, operands)

    return kind(left, right, addend), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of float lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            halves = (shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value = builder.fadd(*halves)
        return builder.extract_element(value, I32(0))

    return vector.dtype(vector), emit


@intrinsic
def transpose8(_: Any, source: Any, start: Any, step: Any, target: Any, to: Any, target_step: Any) -> Any:
    """Copy an 8×8 block transposed. Rows lie ``step`` and ``target_step`` elements apart."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(VectorType(source.dtype, 8))

        def row_pointers(kind: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            indices = (builder.add(first, builder.mul(apart, apart.type(row))) for row in range(8))
            return [pointer_to(context, builder, kind, array, index, vector) for index in indices]

        rows = [builder.load(pointer, align=1) for pointer in row_pointers(source, *values[:3])]
        for bit in (1, 2, 4):  # swap one bit of the row number with that of the column
            rows = [
                shuffle(
                    builder, rows[r & ~bit], rows[r | bit], [c & ~bit | r & bit | 8 * bool(c & bit) for c in range(8)]
                )
                for r in range(8)
            ]
        for row, pointer in zip(rows, row_pointers(target, *values[3:]), strict=True):
            builder.store(row, pointer, align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit
