-- Returns a blob's version, tag and data, or nothing. The data is left out if the caller has that tag.
local name, known_tag = ARGV[1], ARGV[2]
local BLOBS = HEAD .. ":blobs"

if redis.call("EXISTS", HEAD) == 0 then return gone() end
local found = redis.call("HMGET", BLOBS, "version:" .. name, "tag:" .. name)
if not found[1] then return {} end
return { tonumber(found[1]), found[2], found[2] == known_tag and "" or redis.call("HGET", BLOBS, "data:" .. name) }
