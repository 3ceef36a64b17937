-- ARGV: document, its digest, token, the number of shards. Returns the document and shards that stand.
if redis.call("EXISTS", HEAD) == 0 then
    redis.call("UNLINK", REQUESTS)
    redis.call("HSET", HEAD, "document", ARGV[1], "digest", ARGV[2], "shards", ARGV[4])
    redis.call("HSET", HEAD, "number", 0, "token", ARGV[3], "folded", 0, "first", 1, "ledger", "")
end
return redis.call("HMGET", HEAD, "document", "shards")
