-- Returns a page of the compacted rows as records, and the hash and cursor to go on from.
local hash, first_cursor = tonumber(ARGV[1]), ARGV[2]
local hashes, page_rows = tonumber(ARGV[3]), tonumber(ARGV[4])

if redis.call("EXISTS", HEAD) == 0 then return gone() end
local cursor, pieces = first_cursor, {}
repeat
    local page = redis.call("HSCAN", HEAD .. string.format(":rows:%04d", hash), cursor, "COUNT", 256)
    for i = 1, #page[2], 2 do
        local filled, payload = #pieces, page[2][i + 1]
        pieces[filled + 1] = page[2][i]
        pieces[filled + 2] = struct.pack("<I4", #payload)
        pieces[filled + 3] = payload
    end
    cursor = page[1]
    if cursor == "0" then hash = hash + 1 end
    -- A call that began within a hash ends with it, so that the caller soon has whole hashes.
until hash == hashes or #pieces >= 3 * page_rows or (cursor == "0" and first_cursor ~= "0")
return { hash, cursor, table.concat(pieces) }
