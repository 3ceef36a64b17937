"""Text to FIDs: hashes, crosses and semantic codes."""
