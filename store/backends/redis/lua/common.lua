-- This is put before every script. All keys of a shard have one hash tag, and start with the name of its head.
--   KEYS[1]      the head, a hash:
--                  document, digest, shards   the stored spec, its digest, and the namespace's number of shards
--                  number, token              the position of the last log entry
--                  first, folded              the first entry that is kept, and the last that is compacted
--                  ledger                     the shard metadata
--                  queue, lock_ends           the write lock (queue.lua)
--                  lease, lease_ends, holds   who is compacting, and which entries exports still need
--   KEYS[2]      no such key. Naming it makes a Cluster answer TRYAGAIN while the shard is between two nodes,
--                where a script would take the hashes that have not arrived for empty ones.
--   :log:N       entry N: the token before it and its own, of 16 bytes each, and then its records
--   :rows:B      hash B, in four digits, of the compacted rows: key to payload
--   :staged      a large entry on its way to the log, within one transaction. Lua would copy it three times.
--   :requests    a sorted set: request id by time
--   :blobs       a hash: the version, tag, flags and data of each blob. Only shard 0 has it.
--   :replacement the head of a whole other shard, with keys of its own like these, while `import --replace` fills it
-- Scripts do not roll back, so each checks everything before its first write.
local HEAD = KEYS[1]
local LOG = HEAD .. ":log:"

local function now_ms()
    local time = redis.call("TIME")
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function gone()
    return redis.error_reply("GONE the shard does not exist")
end

-- Lua would print a number of 15 digits or more with an exponent.
local function digits(number)
    return string.format("%.0f", number)
end
