-- Say what is new since the reader's position. Small entries come in the reply. The reader gets large ones by MGET,
-- since Lua would copy and hash every byte.
local after, token = tonumber(ARGV[1]), ARGV[2]

local head = redis.call("HMGET", HEAD, "number", "token", "folded", "digest")
if not head[1] then return gone() end
local last, compacted = tonumber(head[1]), tonumber(head[3])
if after == last and token == head[2] then return { compacted, head[4], now_ms() } end

local page_bytes, page_entries, inline_bytes = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local continues = after >= 0 and redis.call("GETRANGE", LOG .. digits(after + 1), 0, 15) == token
if not continues then after = compacted end
local entries, page_end, size = {}, after, 0
while page_end < math.min(last, after + page_entries) and size < page_bytes do
    page_end = page_end + 1
    local key = LOG .. digits(page_end)
    local length = redis.call("STRLEN", key)
    if length == 0 then return redis.error_reply("GONE the log has lost entries that were not compacted") end
    size = size + length
    if size <= inline_bytes then entries[#entries + 1] = redis.call("GET", key) end
end
-- The last token lets the reader check that what MGET gives is of this very log.
local end_token = page_end > after and redis.call("GETRANGE", LOG .. digits(page_end), 16, 31) or ""
local metadata = redis.call("HGET", HEAD, "ledger")
return { compacted, head[4], now_ms(), last, head[2], metadata, continues and 1 or 0, after, entries, page_end, end_token }
