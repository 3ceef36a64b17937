-- One page of a fold. Returns 0 if the fold must stop.
-- ARGV: lease id; its life in ms; the fold's number and token; "first" or ""; on the last page, the entry to keep from;
--       groups of (hash, count); their records
local head = redis.call("HMGET", HEAD, "folded", "lease", "lease_ends", "first")
if not head[1] then return gone() end
local now = now_ms()
-- The lease is the fence: a fold that was paused, and lost it to another, writes nothing more.
if head[2] ~= ARGV[1] then
    if ARGV[5] ~= "first" or (head[2] and tonumber(head[3]) > now) or tonumber(head[1]) >= tonumber(ARGV[3]) then
        return 0
    end
    if redis.call("GETRANGE", LOG .. ARGV[3], 16, 31) ~= ARGV[4] then return 0 end
end
redis.call("HSET", HEAD, "lease", ARGV[1], "lease_ends", digits(now + ARGV[2]))

local groups, records, position, read = ARGV[7], ARGV[8], 1, struct.unpack
for group = 1, #groups, 8 do
    local hash, count = read("<c4I4", groups, group)
    local kept, erased, filled = {}, {}, 0
    for _ = 1, count do
        local key, payload
        key, payload, position = read("<c8I4c0", records, position)
        if payload == "" then
            erased[#erased + 1] = key
        else
            kept[filled + 1], kept[filled + 2], filled = key, payload, filled + 2
        end
    end
    if kept[1] then redis.call("HSET", ROWS .. hash, unpack(kept)) end
    if erased[1] then redis.call("HDEL", ROWS .. hash, unpack(erased)) end
end

if ARGV[6] ~= "" then
    redis.call("HSET", HEAD, "folded", ARGV[3])
    redis.call("HDEL", HEAD, "lease", "lease_ends")
    local keep_from = tonumber(ARGV[6])
    for _, hold in pairs(load_holds(now)) do keep_from = math.min(keep_from, tonumber(hold[1])) end
    for number = tonumber(head[4]), keep_from - 1 do redis.call("UNLINK", LOG .. digits(number)) end
    redis.call("HSET", HEAD, "first", digits(math.max(keep_from, head[4])))
end
return 1
