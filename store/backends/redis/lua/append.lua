-- Append one entry to the log. Returns one of the numbers below, or a list of the request ids that were seen before.
local APPENDED, CONFLICT, APPENDED_AND_OTHERS_WAIT = 0, 1, 2
local previous_number, previous_token, token = ARGV[1], ARGV[2], ARGV[3]
local entry = ARGV[4] -- "" if it is staged
local metadata = ARGV[5]
local document, document_digest = ARGV[6], ARGV[7] -- "" unless they change
local writer = ARGV[8]
local keep_lock_ms = tonumber(ARGV[9]) -- for how much longer the writer keeps the lock, if it has it
local request_life_ms = tonumber(ARGV[10])
local FIRST_REQUEST = 11 -- the other arguments are request ids
local STAGED, REQUESTS = HEAD .. ":staged", HEAD .. ":requests"

local function without_entry(reply)
    if entry == "" then redis.call("UNLINK", STAGED) end
    return reply
end

local head = redis.call("HMGET", HEAD, "number", "token")
if not head[1] then return without_entry(gone()) end
local number = digits(previous_number + 1)
local head_has_moved = head[1] ~= previous_number or head[2] ~= previous_token
if head_has_moved and (head[2] == token or redis.call("GETRANGE", LOG .. number, 16, 31) == token) then
    return without_entry(APPENDED) -- this very call, sent again because its reply was lost
end

local seen = {}
for i = FIRST_REQUEST, #ARGV do
    if redis.call("ZSCORE", REQUESTS, ARGV[i]) then seen[#seen + 1] = ARGV[i] end
end
if seen[1] then return without_entry(seen) end

local now = now_ms()
local queue = load_queue(now)
if head_has_moved or (queue.writers[1] and queue.writers[1][1] ~= writer) then return without_entry(CONFLICT) end

if entry == "" then redis.call("RENAME", STAGED, LOG .. number) else redis.call("SET", LOG .. number, entry) end
redis.call("HSET", HEAD, "number", number, "token", token, "ledger", metadata)
if document ~= "" then redis.call("HSET", HEAD, "document", document, "digest", document_digest) end
if ARGV[FIRST_REQUEST] then
    for i = FIRST_REQUEST, #ARGV do redis.call("ZADD", REQUESTS, digits(now), ARGV[i]) end
    local expired = redis.call("ZCOUNT", REQUESTS, "-inf", digits(now - request_life_ms))
    if expired > 0 then redis.call("ZREMRANGEBYRANK", REQUESTS, 0, math.min(expired, 64 + #ARGV) - 1) end
end

local keeps_lock = keep_lock_ms > 0 and queue.writers[2]
if keeps_lock then queue.ends = now + keep_lock_ms else leave_queue(queue, writer) end
save_queue(queue, now)
return queue.writers[1] and not keeps_lock and APPENDED_AND_OTHERS_WAIT or APPENDED
