"""An embedding row: its layout in a record, its ttl, its vector and its counts."""
