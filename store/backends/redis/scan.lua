-- ARGV: the hash and cursor to go on from; the number of hashes; about how many rows to return
local hash, cursor, pieces = tonumber(ARGV[1]), ARGV[2], {}
repeat
    local page = redis.call("HSCAN", ROWS .. string.format("%04d", hash), cursor, "COUNT", 256)
    for i = 1, #page[2], 2 do
        local filled, payload = #pieces, page[2][i + 1]
        pieces[filled + 1], pieces[filled + 2], pieces[filled + 3] = page[2][i], struct.pack("<I4", #payload), payload
    end
    cursor = page[1]
    if cursor == "0" then hash = hash + 1 end
    -- A call that began within a hash ends with it, so that the caller soon has whole hashes.
until hash == tonumber(ARGV[3]) or #pieces >= 3 * ARGV[4] or (cursor == "0" and ARGV[2] ~= "0")
return { hash, cursor, table.concat(pieces) }
