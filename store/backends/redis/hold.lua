-- ARGV: holder; the first entry that it still needs, or "" when it is done; how long to keep that, in ms
if redis.call("EXISTS", HEAD) == 0 then return gone() end
local now = now_ms()
local holds = load_holds(now)
holds[ARGV[1]] = ARGV[2] ~= "" and { ARGV[2], digits(now + ARGV[3]) } or nil
redis.call("HSET", HEAD, "holds", cjson.encode(holds))
