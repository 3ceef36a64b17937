"""The names of the blobs that a trainer keeps in its namespace."""

MODEL_BLOB = "model"  # the published dense model
HISTORY_BLOB = "history"  # the learning curve that the console shows
RUNS_BLOB = "runs"  # where each earlier run stopped
LEASE_BLOB = "trainer"  # which trainer is at work
