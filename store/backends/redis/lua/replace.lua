-- Put the shard's replacement in its place, if one is ready with this generation. Otherwise do nothing.
local generation, hashes = ARGV[1], tonumber(ARGV[2])
local NEW = HEAD .. ":replacement"

if redis.call("HGET", NEW, "ready") ~= generation then return 0 end

local function move(suffix)
    redis.call("UNLINK", HEAD .. suffix) -- which frees a large value in the background, as RENAME would not
    if redis.call("EXISTS", NEW .. suffix) == 1 then redis.call("RENAME", NEW .. suffix, HEAD .. suffix) end
end

for _, head in ipairs({ HEAD, NEW }) do
    local log = redis.call("HMGET", head, "first", "number")
    for number = tonumber(log[1] or 1), tonumber(log[2] or 0) do
        if head == HEAD then redis.call("UNLINK", LOG .. digits(number)) else move(":log:" .. digits(number)) end
    end
end
for hash = 0, hashes - 1 do move(string.format(":rows:%04d", hash)) end
move(":requests")
move(":blobs")
redis.call("HDEL", NEW, "ready")
move("")
return 1
