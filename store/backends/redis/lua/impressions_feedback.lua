local function feedback(state, now, limits, id, place, label)
    local impression = redis.call("HGET", IDS, id)
    if impression and not string.find(impression, ";" .. place .. ";", 1, true) then
        return "not shown"
    end
    local labels = redis.call("HGET", LABELS, id) or ""
    local earlier = string.match(labels, ";" .. place .. "=([^;]*)")
    if earlier and tonumber(earlier) >= tonumber(label) then
        return "repeated"
    end

    local number = impression and tonumber(string.match(impression, "^%d+"))
    if number and (number <= state.closed or closed_for(state, number) >= 0) then
        if not string.find(labels, ";late" .. place .. "=", 1, true) then
            redis.call("HSET", LABELS, id, labels .. ";late" .. place .. "=" .. label)
            state.late = state.late + 1
        end
        return "late"
    end

    local others = string.gsub(labels, ";" .. place .. "=[^;]*", "")
    redis.call("HSET", LABELS, id, others .. ";" .. place .. "=" .. label)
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
