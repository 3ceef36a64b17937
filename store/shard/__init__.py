"""The commit protocol: each shard's log and metadata, and the cache that follows them."""
