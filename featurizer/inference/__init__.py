"""A spec, and its bucket edges, from a sample of a log."""
