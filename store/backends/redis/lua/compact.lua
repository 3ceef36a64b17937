-- Write one page of a compaction. Returns 0 if the compaction must stop.
local lease, lease_ms = ARGV[1], tonumber(ARGV[2])
local number, token = ARGV[3], ARGV[4] -- the log position that the rows are as of
local is_first_page = ARGV[5] == "1"
local keep_from = tonumber(ARGV[6]) -- given with the last page
local groups, records = ARGV[7], ARGV[8] -- (hash, count) pairs, and their records in that order

local head = redis.call("HMGET", HEAD, "folded", "lease", "lease_ends", "first")
if not head[1] then return gone() end
local now = now_ms()
-- The lease is a fence: a compaction that was paused, and lost it to another, writes nothing more.
if head[2] ~= lease then
    local is_taken = head[2] and tonumber(head[3]) > now
    if not is_first_page or is_taken or tonumber(head[1]) >= tonumber(number) then return 0 end
    if redis.call("GETRANGE", LOG .. number, 16, 31) ~= token then return 0 end
end
redis.call("HSET", HEAD, "lease", lease, "lease_ends", digits(now + lease_ms))

local ROWS, position, read = HEAD .. ":rows:", 1, struct.unpack
for group = 1, #groups, 8 do
    local hash, count = read("<c4I4", groups, group)
    local kept, erased, filled = {}, {}, 0
    for _ = 1, count do
        local key, payload
        key, payload, position = read("<c8I4c0", records, position)
        if payload == "" then
            erased[#erased + 1] = key
        else
            kept[filled + 1] = key
            kept[filled + 2] = payload
            filled = filled + 2
        end
    end
    if kept[1] then redis.call("HSET", ROWS .. hash, unpack(kept)) end
    if erased[1] then redis.call("HDEL", ROWS .. hash, unpack(erased)) end
end

if keep_from then
    redis.call("HSET", HEAD, "folded", number)
    redis.call("HDEL", HEAD, "lease", "lease_ends")
    for _, hold in pairs(load_holds(now)) do keep_from = math.min(keep_from, tonumber(hold[1])) end
    for trimmed = tonumber(head[4]), keep_from - 1 do redis.call("UNLINK", LOG .. digits(trimmed)) end
    redis.call("HSET", HEAD, "first", digits(math.max(keep_from, head[4])))
end
return 1
