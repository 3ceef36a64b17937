-- ARGV: document, token
if redis.call("EXISTS", HEAD) == 0 then
    redis.call("UNLINK", LOG, REQUESTS)
    redis.call("HSET", HEAD, "document", ARGV[1], "number", 0, "token", ARGV[2], "folded", 0, "ledger", "")
end
