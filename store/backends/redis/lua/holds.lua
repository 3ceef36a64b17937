-- An export holds the log back from trimming: { holder = { the first entry to keep, until when } }
local function load_holds(now)
    local holds = cjson.decode(redis.call("HGET", HEAD, "holds") or "{}")
    for holder, hold in pairs(holds) do
        if tonumber(hold[2]) < now then holds[holder] = nil end
    end
    return holds
end
