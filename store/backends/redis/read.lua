-- ARGV: the reader's number and token; the most bytes and entries to return; the digest of the document that it knows
local head = redis.call("HMGET", HEAD, "number", "token", "folded", "ledger", "digest")
if not head[1] then return gone() end
local last, folded = tonumber(head[1]), tonumber(head[3])

local after, document, entries = tonumber(ARGV[1]), false, {}
if after ~= last or ARGV[2] ~= head[2] or ARGV[5] ~= head[5] then
    if after < 0 or redis.call("GETRANGE", LOG .. digits(after + 1), 0, 15) ~= ARGV[2] or ARGV[5] ~= head[5] then
        after, document = folded, redis.call("HGET", HEAD, "document")
    end
    local room = tonumber(ARGV[3])
    for number = after + 1, math.min(last, after + ARGV[4]) do
        local entry = redis.call("GET", LOG .. digits(number))
        if not entry then return redis.error_reply("ERR the log has lost entries that were not folded") end
        entries[#entries + 1], room = entry, room - #entry
        if room <= 0 then break end
    end
end
return { last, head[2], folded, head[4], now_ms(), document, after, entries }
