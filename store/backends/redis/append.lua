-- ARGV: the previous number and token; the new token; ledger; request id; its life in ms; writer; the entry, or "" if it is staged;
--       a new document and its digest, or ""; for how many ms more the writer keeps its turn
-- Returns an Outcome.
local function without_entry(reply)
    redis.call("UNLINK", STAGED)
    return reply
end

local head = redis.call("HMGET", HEAD, "number", "token")
if not head[1] then return without_entry(gone()) end
if head[2] == ARGV[3] then return without_entry(0) end -- this very call, sent again because its reply was lost
if ARGV[5] ~= "" and redis.call("ZSCORE", REQUESTS, ARGV[5]) then return without_entry(2) end

local now = now_ms()
local line = load_line(now)
if head[1] ~= ARGV[1] or head[2] ~= ARGV[2] or (line.writers[1] and line.writers[1][1] ~= ARGV[7]) then
    return without_entry(3)
end

local number = digits(head[1] + 1)
if ARGV[8] == "" then redis.call("RENAME", STAGED, LOG .. number) else redis.call("SET", LOG .. number, ARGV[8]) end
redis.call("HSET", HEAD, "number", number, "token", ARGV[3], "ledger", ARGV[4])
if ARGV[9] ~= "" then redis.call("HSET", HEAD, "document", ARGV[9], "digest", ARGV[10]) end
if ARGV[5] ~= "" then
    redis.call("ZADD", REQUESTS, digits(now), ARGV[5])
    local expired = redis.call("ZCOUNT", REQUESTS, "-inf", digits(now - ARGV[6]))
    if expired > 0 then redis.call("ZREMRANGEBYRANK", REQUESTS, 0, math.min(expired, 64) - 1) end
end
local keeps_turn = ARGV[11] ~= "0" and line.writers[2]
if keeps_turn then line.ends = now + ARGV[11] else leave_line(line, ARGV[7]) end
save_line(line, now)
return line.writers[1] and not keeps_turn and 1 or 0
