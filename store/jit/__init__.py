"""Building blocks for compiled kernels: SIMD, prefetching, 16-bit floats and bit operations."""
