"""The few compiled inner loops.

`dense` and `sparse` hold them as Numba source, on the SIMD operations of `strips`. Nothing imports those modules
directly: `loader.kernel` compiles one function on first use and keeps its machine code.
"""
