-- Returns the time, and the fields of the head that ARGV names.
if redis.call("EXISTS", HEAD) == 0 then return gone() end
return { now_ms(), unpack(redis.call("HMGET", HEAD, unpack(ARGV))) }
