-- Store a new version of a blob. Returns its number, or 0 if the version that it should replace is not the newest.
local name, tag, flags = ARGV[1], ARGV[2], ARGV[3]
local least_version = tonumber(ARGV[4])
local replaces = tonumber(ARGV[5]) -- nil for any
local data = ARGV[6]
local BLOBS = HEAD .. ":blobs"

if redis.call("EXISTS", HEAD) == 0 then return gone() end
local version = tonumber(redis.call("HGET", BLOBS, "version:" .. name) or 0)
if replaces and replaces ~= version then return 0 end
version = math.max(version + 1, least_version)
redis.call("HSET", BLOBS, "version:" .. name, digits(version), "tag:" .. name, tag, "flags:" .. name, flags)
redis.call("HSET", BLOBS, "data:" .. name, data)
return version
