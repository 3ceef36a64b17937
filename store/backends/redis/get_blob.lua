-- ARGV: name; the tag that the caller has
local found = redis.call("HMGET", BLOBS, "version:" .. ARGV[1], "tag:" .. ARGV[1])
if not found[1] then return {} end
return { tonumber(found[1]), found[2], found[2] == ARGV[2] and "" or redis.call("HGET", BLOBS, "data:" .. ARGV[1]) }
