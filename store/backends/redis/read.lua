-- ARGV: the reader's number and token; the most bytes and entries to return; keys, in groups of (hash, count, keys);
--       the digest of the document that it knows
local head = redis.call("HMGET", HEAD, "number", "token", "folded", "ledger", "digest")
if not head[1] then return gone() end
local last, folded = tonumber(head[1]), tonumber(head[3])

local at, document, entries = tonumber(ARGV[1]), false, {}
if at ~= last or ARGV[2] ~= head[2] or ARGV[6] ~= head[5] then
    local entry = at >= 0 and log_entry(at + 1)
    if not entry or entry.previous ~= ARGV[2] or ARGV[6] ~= head[5] then
        at, document, entry = folded, redis.call("HGET", HEAD, "document"), nil
    end
    local room, most = tonumber(ARGV[3]), tonumber(ARGV[4])
    while at < last and room > 0 and #entries < most do
        at = at + 1
        entry = entry or log_entry(at)
        if not entry then return redis.error_reply("ERR the log has lost entries that were not folded") end
        entries[#entries + 1] = { at, entry.token, entry.records }
        room, entry = room - #entry.records, nil
    end
end

local pieces, filled, keys, wanted, position, sub = {}, 0, {}, ARGV[5], 1, string.sub
while at == last and position <= #wanted do
    local hash, count
    hash, count, position = struct.unpack("<c4I4", wanted, position)
    for i = 1, count do
        keys[i], position = sub(wanted, position, position + 7), position + 8
    end
    local payloads = redis.call("HMGET", ROWS .. hash, unpack(keys, 1, count))
    for i = 1, count do
        if payloads[i] then filled = add_record(pieces, filled, keys[i], payloads[i]) end
    end
end
return { last, head[2], folded, head[4], now_ms(), document, entries, table.concat(pieces) }
