-- ARGV: the hash and cursor to go on from; the number of hashes; about how many rows to return
local hash, cursor, pieces = tonumber(ARGV[1]), ARGV[2], {}
while hash < tonumber(ARGV[3]) and #pieces < 3 * ARGV[4] do
    local page = redis.call("HSCAN", ROWS .. hash, cursor, "COUNT", 512)
    for i = 1, #page[2], 2 do add_record(pieces, page[2][i], page[2][i + 1]) end
    cursor = page[1]
    if cursor == "0" then hash = hash + 1 end
end
return { hash, cursor, table.concat(pieces) }
