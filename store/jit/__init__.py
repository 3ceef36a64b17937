"""Compiler primitives for the kernels: SIMD, float16 and bit operations."""
