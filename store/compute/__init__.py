"""From FIDs and gradients to vectors and new records. Nothing here does I/O or takes a lock."""
