"""What the whole project shares: errors, array types, checked options and the JIT decorators."""
