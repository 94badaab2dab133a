"""Looking up a vector of indices in a table of 64 entries: with x86's shuffles, or lane by lane elsewhere."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from glcmnet.kernels.cpu.lanes import CPU_FEATURES, I8, I32, WIDE, intrinsic, pointer_to, shuffle


def _pick_bytes(builder: Any, table: Any, index: Any) -> Any:
    """Look up 16-bit entries with AVX2's byte shuffle, which knows 16 entries and gives 0 for a negative index."""
    row = ir.VectorType(I8, 32)
    pick = cgutils.get_or_insert_function(builder.module, ir.FunctionType(row, [row] * 2), "llvm.x86.avx2.pshuf.b")
    places, planes = builder.trunc(index, row), []
    for byte in range(2):
        found = before = row(None)
        for start in range(0, 64, 16):  # each quarter of the table cancels the one before it
            quarter = shuffle(builder, table, table, [2 * (start + k % 16) + byte for k in range(32)])
            picked = builder.call(pick, [builder.xor(quarter, before), builder.sub(places, row([start] * 32))])
            found, before = builder.xor(found, picked), quarter
        planes.append(found)
    return builder.bitcast(
        shuffle(builder, planes[0], planes[1], [k // 2 + 32 * (k % 2) for k in range(64)]), index.type
    )


@intrinsic
def lookup64(_: Any, table: Any, indices: Any) -> Any:
    """Return ``table[indices % 64]``, for 32 indices into an int16 table or ``WIDE`` into an int32 one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index, width = values[1], indices.width
        if WIDE == 8 and width == 32 and "+avx2" in CPU_FEATURES:
            whole = builder.load(
                pointer_to(context, builder, table, values[0], I32(0), ir.VectorType(I8, 128)), align=1
            )
            return _pick_bytes(builder, whole, index)
        if WIDE == 8:
            result = ir.Constant(index.type, ir.Undefined)
            for k in map(I32, range(width)):
                place = builder.and_(builder.extract_element(index, k), index.type.element(63))
                found = builder.load(pointer_to(context, builder, table, values[0], place, index.type.element))
                result = builder.insert_element(result, found, k)
            return result
        # The table fits a few registers, and one instruction picks from two of them.
        name = f"llvm.x86.avx512.vpermi2var.{'hi' if width == 32 else 'd'}.512"
        pick = cgutils.get_or_insert_function(builder.module, ir.FunctionType(index.type, [index.type] * 3), name)
        pointers = (pointer_to(context, builder, table, values[0], I32(k), index.type) for k in range(0, 64, width))
        parts = [builder.load(pointer, align=1) for pointer in pointers]
        lower = builder.call(pick, [parts[0], index, parts[1]])
        if width == 32:
            return lower
        in_lower = builder.icmp_unsigned("==", builder.and_(index, index.type([32] * 16)), index.type(None))
        return builder.select(in_lower, lower, builder.call(pick, [parts[2], index, parts[3]]))

    return indices(table, indices), emit
