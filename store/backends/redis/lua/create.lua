-- Create the shard unless it exists. Returns the document and the number of shards that it has.
local document, document_digest, token, shards = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

if redis.call("EXISTS", HEAD) == 0 then
    redis.call("UNLINK", HEAD .. ":requests")
    redis.call("HSET", HEAD, "document", document, "digest", document_digest, "shards", shards)
    redis.call("HSET", HEAD, "number", 0, "token", token, "folded", 0, "first", 1, "ledger", "")
end
return redis.call("HMGET", HEAD, "document", "shards")
