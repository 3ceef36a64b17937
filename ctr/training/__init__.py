"""Online training: learning, publishing and resuming."""
