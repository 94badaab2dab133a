"""Counting and looking up in lanes of small integers: with x86's own instructions, or portably elsewhere."""

from typing import Any

from llvmlite import ir

from glcmnet.kernels.cpu.lanes import CPU_FEATURES, I8, I32, WIDE, call_llvm, intrinsic, llvm_name, pointer_to, shuffle


def _pick_bytes(builder: Any, table: Any, index: Any) -> Any:
    """Look up 16-bit entries with AVX2's byte shuffle, which knows 16 entries and gives 0 for a negative index."""
    row = ir.VectorType(I8, 32)
    places, planes = builder.trunc(index, row), []
    for byte in range(2):
        found = before = row(None)
        for start in range(0, 64, 16):  # each quarter of the table cancels the one before it
            quarter = shuffle(builder, table, table, [2 * (start + k % 16) + byte for k in range(32)])
            operands = [builder.xor(quarter, before), builder.sub(places, row([start] * 32))]
            picked = call_llvm(builder, "llvm.x86.avx2.pshuf.b", row, operands)
            found, before = builder.xor(found, picked), quarter
        planes.append(found)
    return builder.bitcast(
        shuffle(builder, planes[0], planes[1], [k // 2 + 32 * (k % 2) for k in range(64)]), index.type
    )


@intrinsic
def count_where(_: Any, condition: Any, counts: Any) -> Any:
    """Return ``counts`` with 1 added to the lanes where ``condition`` holds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[1].type
        if WIDE == 8:
            return builder.sub(values[1], builder.sext(values[0], kind))
        # AVX-512 has one masked instruction for this. LLVM would make a plain addition of 1 into two, and so it
        # does this saturating one where it knows the counts to be small.
        more = call_llvm(builder, f"llvm.sadd.sat.{llvm_name(counts)}", kind, [values[1], kind([1] * counts.width)])
        return builder.select(values[0], more, values[1])

    return counts(condition, counts), emit


@intrinsic
def lookup64(_: Any, table: Any, indices: Any) -> Any:
    """Return ``table[indices]``, for 32 indices from 0 to 63 into an int16 table."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        index = values[1]

        def read(place: Any, kind: Any) -> Any:
            return builder.load(pointer_to(context, builder, table, values[0], place, kind), align=1)

        if WIDE == 16:  # the table fits two registers, and one instruction picks from both
            operands = [read(I32(0), index.type), index, read(I32(32), index.type)]
            return call_llvm(builder, "llvm.x86.avx512.vpermi2var.hi.512", index.type, operands)
        if "+avx2" in CPU_FEATURES:
            return _pick_bytes(builder, read(I32(0), ir.VectorType(I8, 128)), index)
        result = ir.Constant(index.type, ir.Undefined)
        for k in map(I32, range(32)):
            result = builder.insert_element(result, read(builder.extract_element(index, k), index.type.element), k)
        return result

    return indices(table, indices), emit
