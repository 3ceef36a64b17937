"""The names of the blobs that a trainer keeps in its namespace."""

MODEL_BLOB = "model"  # the published dense model: all that serving needs
LEARNER_BLOBS = ("trainer-state-0", "trainer-state-1")  # its optimizer's state, written to each in turn
RESUME_BLOB = "resume"  # the rest of the trainer's state, saved at a clean stop
HISTORY_BLOB = "history"  # the learning curve that the console shows
RUNS_BLOB = "runs"  # where each earlier run stopped
FINGERPRINTS_BLOB = "fingerprints"  # what identifies the files that those runs read
HIDDEN_BLOB = "hidden"  # the slots that the model is meant not to read
LEASE_BLOB = "trainer"  # which trainer is at work
STATUS_BLOB = "trainer-status"  # the trainer's health, rewritten every second
PAUSE_BLOB = "trainer-pause"  # why the learner has stopped learning; empty while it learns
