-- Returns the document, the number of shards, and the names of the blobs' fields.
local head = redis.call("HMGET", HEAD, "document", "shards")
return { head[1], head[2], redis.call("HKEYS", BLOBS) }
