"""The stored spec, and everything that follows from it."""
