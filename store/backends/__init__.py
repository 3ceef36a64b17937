"""Where the bytes are kept: in Redis, in a folder, or in this process."""
