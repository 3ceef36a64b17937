-- Merges two feedbacks for one row, task by task.
local function highest(earlier, given)
    local merged = {}
    for old in string.gmatch(earlier .. ",", "([^,]*),") do
        merged[#merged + 1] = old
    end
    local task = 0
    for new in string.gmatch(given .. ",", "([^,]*),") do
        task = task + 1
        local old = merged[task] or ""
        if old == "" or (new ~= "" and tonumber(new) > tonumber(old)) then
            merged[task] = new
        end
    end
    return table.concat(merged, ",")
end

local function feedback(state, now, limits, id, place, given)
    local impression = redis.call("HGET", IDS, id)
    if impression and not string.find(impression, ";" .. place .. ";", 1, true) then
        return "not shown"
    end
    local labels = redis.call("HGET", LABELS, id) or ""
    local earlier = string.match(labels, ";" .. place .. "=([^;]*)")
    local merged = earlier and highest(earlier, given) or given
    if merged == earlier then
        return "repeated"
    end

    local number = impression and tonumber(string.match(impression, "^%d+"))
    if number and (number <= state.closed or closed_for(state, number) >= 0) then
        if not string.find(labels, ";late" .. place .. "=", 1, true) then
            redis.call("HSET", LABELS, id, labels .. ";late" .. place .. "=" .. given)
            state.late = state.late + 1
        end
        return "late"
    end

    local others = string.gsub(labels, ";" .. place .. "=[^;]*", "")
    redis.call("HSET", LABELS, id, others .. ";" .. place .. "=" .. merged)
    if number then
        return "accepted"
    end
    redis.call("ZADD", EARLY, "NX", now, id)
    if not earlier then
        state.early = state.early + 1
    end
    expire_early_feedback(state, now, limits.shortest_memory, limits.most_early)
    return "early"
end
