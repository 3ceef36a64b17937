local after, through, rows = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local stored = redis.call("GET", STATE)
if not stored then
    return {}
end
local state = cjson.decode(stored)
local found = {}
for number = math.max(after, state.trimmed) + 1, math.min(through, state.closed) do
    local entry = index_entry(number)
    local data = redis.call("HGET", DATA, digits(number))
    found[#found + 1] = { number, entry.rows_through, data, redis.call("HGET", LABELS, entry.id) or "" }
    rows = rows - (count_semicolons(redis.call("HGET", IDS, entry.id)) - 1)
    if rows <= 0 then
        break
    end
end
return found
