-- ARGV: name; the version that it replaces, or ""; tag; data; the least version to give it.
-- Returns the new version, or 0 if that is not the newest.
if redis.call("EXISTS", HEAD) == 0 then return gone() end
local version = tonumber(redis.call("HGET", BLOBS, "version:" .. ARGV[1]) or 0)
if ARGV[2] ~= "" and tonumber(ARGV[2]) ~= version then return 0 end
version = math.max(version + 1, tonumber(ARGV[5]))
redis.call("HSET", BLOBS, "version:" .. ARGV[1], digits(version), "tag:" .. ARGV[1], ARGV[3], "data:" .. ARGV[1], ARGV[4])
return version
