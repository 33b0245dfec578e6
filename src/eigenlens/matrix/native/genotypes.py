"""Products of 2-bit codes, which are decoded in registers and never written out.

Line j is the bytes of `packed` from `starts[j]`, with four codes in each, the lowest bits first. Code c stands for
`levels[4 * j + c]`. The lanes of a register hold consecutive positions of a line, so that a product with few vectors
takes little work. Each public function takes compile-time constants and returns the function to compile.

Some lines at a time are copied into a `panel`, of which `words` is a 32-bit view. That reads a mapped file in long
runs, and never past its end. The next panel is fetched meanwhile, so `starts` has room for `depth + 2` more lines.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .dense import Kernel, Pointer, add, inline
from .simd import INT32, _mask, _operation, _pack, _registers, _splat, load, multiply_add, prefetch, store, widen, zeros


@_operation
def _decode(_: Any, word: Any, levels: Any, start: Any, like: Any) -> Any:
    """In each register, the `levels[start:]` that the lowest codes of `word` stand for."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = ir.VectorType(INT32, like.lanes)
        codes = _splat(builder, context.cast(builder, values[0], word, types.int32), like.lanes)
        # LLVM makes one shuffle of these look-ups. The table is repeated, so that higher bits need no masking.
        size, element = max(4, like.lanes), context.get_value_type(like.dtype)
        address = builder.bitcast(builder.gep(values[1], [values[2]]), ir.VectorType(element, 4).as_pointer())
        table = builder.load(address, align=1)
        table = builder.shuffle_vector(table, table, _mask([lane % 4 for lane in range(size)]))
        indices = builder.lshr(codes, integers([2 * lane for lane in range(like.lanes)]))
        indices = builder.and_(indices, integers([size - 1] * like.lanes))
        decoded = ir.VectorType(element, like.lanes)(ir.Undefined)
        for lane in map(INT32, range(like.lanes)):
            level = builder.extract_element(table, builder.extract_element(indices, lane))
            decoded = builder.insert_element(decoded, level, lane)
        return _pack(builder, [decoded] * len(like.registers))

    return like(word, levels, types.int64, like), emit


@_operation
def _broadcast(_: Any, pointer: Any, start: Any, like: Any) -> Any:
    """Register i repeats `pointer[start + i]`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.gep(values[0], [values[1]])
        numbers = (builder.load(builder.gep(first, [INT32(index)])) for index in like.registers)
        return _pack(builder, (_splat(builder, number, like.lanes) for number in numbers))

    return like(pointer, types.int64, like), emit


@_operation
def _add_totals(_: Any, out: Any, start: Any, vector: Any) -> Any:
    """Add the sum of register i to `out[start + i]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        first, element = builder.gep(values[0], [values[1]]), context.get_value_type(vector.dtype)
        for index, register in enumerate(_registers(builder, values[2], vector)):
            name = f"llvm.vector.reduce.fadd.v{vector.lanes}f{vector.dtype.bitwidth}"
            reduce = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(element, [element, register.type]), name
            )
            total = builder.call(reduce, [element(-0.0), register], fastmath=("reassoc",))
            total, cell = context.cast(builder, total, vector.dtype, out.dtype), builder.gep(first, [INT32(index)])
            builder.store(builder.fadd(builder.load(cell), total), cell)

    return types.void(out, types.int64, vector), emit


@inline
def _fill(
    packed: Pointer, starts: Pointer, top: int, lines: int, left: int, size: int, panel: Pointer, pitch: int
) -> None:
    """Copy `size` bytes from `left` on, of so many lines."""
    for line in range(lines):
        at = starts[top + line] + left
        for byte in range(size):
            panel[types.uint64(4 * pitch * line + byte)] = packed[types.uint64(at + byte)]


@inline
def _codes(words: Pointer, start: int, step: int, lanes: int) -> Any:
    """Those of one register, in the lowest bits."""
    return words[start + step * lanes // 16] >> (2 * lanes * step & 31)


def combine(lanes: int, k: int, depth: int, run_bytes: int) -> Kernel:
    """`out += lines.T @ b` for `b` of k columns. `out` is in tiles of k x `lanes`, and has room for two more."""
    width, pitch = k * lanes, run_bytes // 4 + 16

    def run(
        packed: Pointer, starts: Pointer, levels: Pointer, lines: int, size: int, panel: Pointer, words: Pointer,
        b: Pointer, out: Pointer,
    ) -> None:  # fmt: skip
        zero = zeros(levels, width)
        for left in range(0, size, run_bytes):
            length = min(run_bytes, size - left)
            for top in range(0, lines, depth):
                height = min(depth, lines - top)
                _fill(packed, starts, top, height, left, length, panel, pitch)
                for step in range(0, (4 * length + lanes - 1) // lanes, 3):
                    first = second = third = zero
                    for line in range(height):
                        prefetch(packed, starts[top + depth + line] + left + step * lanes // 4)
                        factors, at, own = _broadcast(b, (top + line) * k, zero), line * pitch, 4 * (top + line)
                        first = multiply_add(first, _decode(_codes(words, at, step, lanes), levels, own, zero), factors)
                        second = multiply_add(
                            second, _decode(_codes(words, at, step + 1, lanes), levels, own, zero), factors
                        )
                        third = multiply_add(
                            third, _decode(_codes(words, at, step + 2, lanes), levels, own, zero), factors
                        )
                    cell = 4 * left * k + step * width
                    add(out, cell, widen(first))
                    add(out, cell + width, widen(second))
                    add(out, cell + 2 * width, widen(third))

    return run


def project(lanes: int, k: int, depth: int, run_bytes: int) -> Kernel:
    """`out += lines @ b` for `b` in tiles of k x `lanes`. `levels` and `out` have room for two more lines."""
    width, pitch = k * lanes, run_bytes // 4 + 16

    def run(
        packed: Pointer, starts: Pointer, levels: Pointer, lines: int, size: int, panel: Pointer, words: Pointer,
        b: Pointer, out: Pointer,
    ) -> None:  # fmt: skip
        zero = zeros(levels, width)
        for left in range(0, size, run_bytes):
            length = min(run_bytes, size - left)
            for top in range(0, lines, depth):
                height = min(depth, lines - top)
                _fill(packed, starts, top, height, left, length, panel, pitch)
                for line in range(0, height, 3):
                    first = second = third = zero
                    at, own = line * pitch, 4 * (top + line)
                    for next_line in range(top + depth + line, top + depth + line + 3):
                        for byte in range(0, length + 63, 64):
                            prefetch(packed, starts[next_line] + left + byte)
                    for step in range((4 * length + lanes - 1) // lanes):
                        factors = load(b, 4 * left * k + step * width, zero)
                        first = multiply_add(first, _decode(_codes(words, at, step, lanes), levels, own, zero), factors)
                        second = multiply_add(
                            second, _decode(_codes(words, at + pitch, step, lanes), levels, own + 4, zero), factors
                        )
                        third = multiply_add(
                            third, _decode(_codes(words, at + 2 * pitch, step, lanes), levels, own + 8, zero), factors
                        )
                    _add_totals(out, (top + line) * k, first)
                    _add_totals(out, (top + line + 1) * k, second)
                    _add_totals(out, (top + line + 2) * k, third)

    return run


def unpack(lanes: int, depth: int, run_bytes: int) -> Kernel:
    """Write out the lines, `4 * size` apart. `out` has room for one more register."""
    pitch = run_bytes // 4 + 16

    def run(
        packed: Pointer, starts: Pointer, levels: Pointer, lines: int, size: int, panel: Pointer, words: Pointer,
        out: Pointer,
    ) -> None:  # fmt: skip
        zero = zeros(levels, lanes)
        for line in range(lines):
            for left in range(0, size, run_bytes):
                length = min(run_bytes, size - left)
                _fill(packed, starts, line, 1, left, length, panel, pitch)
                for step in range((4 * length + lanes - 1) // lanes):
                    decoded = _decode(_codes(words, 0, step, lanes), levels, 4 * line, zero)
                    store(out, 4 * (line * size + left) + step * lanes, decoded)

    return run
