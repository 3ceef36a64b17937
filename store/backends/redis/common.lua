-- Put before every script. All keys of a shard have one hash tag.
--   KEYS[1]  head      a hash: document, digest, shards, number, token, folded, ledger, the log's first entry;
--                      the writers' line, lease, holds
--   KEYS[2]  staged    a large entry on its way to the log, within one transaction. Lua would copy it three times.
--   KEYS[3]  requests  a sorted set: request id by time
--   KEYS[4]  blobs     a hash: the version, tag and data of each
--   KEYS[5]  never     no such key. Naming it makes a Cluster answer TRYAGAIN while the shard is between two nodes,
--                      where a script would take the hashes that have not arrived for empty ones.
--   KEYS[1] .. ":log:N"   entry N: the token before it and its own, of 16 bytes each, and then its records
--   KEYS[1] .. ":rows:B"  hash B, in four digits, of the folded rows: key to payload
-- Scripts do not roll back, so each checks everything before its first write.
local HEAD, STAGED, REQUESTS, BLOBS = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local LOG, ROWS = HEAD .. ":log:", HEAD .. ":rows:"

local function now_ms()
    local time = redis.call("TIME")
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function gone()
    return redis.error_reply("GONE the namespace does not exist")
end

-- Lua would print a number of 15 digits or more with an exponent.
local function digits(number)
    return string.format("%.0f", number)
end

-- An export holds the log: { holder = { the first entry to keep, until when } }
local function load_holds(now)
    local holds = cjson.decode(redis.call("HGET", HEAD, "holds") or "{}")
    for holder, hold in pairs(holds) do
        if tonumber(hold[2]) < now then holds[holder] = nil end
    end
    return holds
end

-- The line of waiting writers is a list of { id, milliseconds wanted }. The first has the turn, until `ends`.
local function load_line(now)
    local stored = redis.call("HMGET", HEAD, "line", "turn_ends")
    local line = { writers = stored[1] and cjson.decode(stored[1]) or {}, ends = tonumber(stored[2]) }
    if line.writers[1] and line.ends <= now then
        table.remove(line.writers, 1)
        line.ends = nil
    end
    return line
end

local function leave_line(line, writer)
    for place = #line.writers, 1, -1 do
        if line.writers[place][1] == writer then
            table.remove(line.writers, place)
            if place == 1 then line.ends = nil end
        end
    end
end

local function save_line(line, now)
    if line.writers[1] then
        local ends = line.ends or now + line.writers[1][2]
        redis.call("HSET", HEAD, "line", cjson.encode(line.writers), "turn_ends", digits(ends))
    else
        redis.call("HDEL", HEAD, "line", "turn_ends")
    end
end
