"""The few compiled inner loops.

`dense`, `sparse` and `missing` hold them as Numba source, on the SIMD operations of `simd`. Nothing imports those
modules directly: `loader.kernel` compiles one function on first use and keeps its machine code.
"""
