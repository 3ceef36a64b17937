"""The spec, and the features that follow from it."""
