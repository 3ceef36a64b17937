local function follow_event_time(state, time, most_behind)
    local times = state.times
    times[#times + 1] = time
    if #times > 3 then
        table.remove(times, 1)
    end
    if #times < 3 then
        return
    end
    local sorted = { unpack(times) }
    table.sort(sorted)
    local median = sorted[2]
    state.behind = median + state.offset < state.clock - state.window and state.behind + 1 or 0
    if state.behind >= most_behind then
        state.offset = state.clock - median
    end
    state.clock = math.max(state.clock, median + state.offset)
end

local function settle_window(state, number)
    local entry = index_entry(number)
    entry.opened = math.max(state.last_opened, math.min(entry.opened, state.clock))
    state.last_opened = entry.opened
    put_index_entry(number, entry)
end

local function adopt_early_feedback(state, id, places)
    local kept = {}
    for text, place in string.gmatch(redis.call("HGET", LABELS, id), "(;(%d+)=[^;]*)") do
        state.early = state.early - 1
        if string.find(places, ";" .. place .. ";", 1, true) then
            kept[#kept + 1] = text
        else
            state.unmatched = state.unmatched + 1
        end
    end
    redis.call("HSET", LABELS, id, table.concat(kept))
end

local function record(state, now, limits, id, places, rows, time, data)
    if redis.call("HEXISTS", IDS, id) == 1 then
        return "repeated"
    end
    if EVENT_TIME then -- also for an impression that is lost, or a log full of open windows would stay full
        follow_event_time(state, tonumber(time), limits.most_behind)
    end
    local size = #data + #places + limits.id_bytes
    if state.bytes + size > limits.budget then
        state.lost = state.lost + rows
        return "lost"
    end

    state.recorded = state.recorded + 1
    state.recorded_rows = state.recorded_rows + rows
    state.bytes = state.bytes + size
    local number = digits(state.recorded)
    local opened = EVENT_TIME and math.max(state.clock, time + state.offset) or state.clock
    put_index_entry(state.recorded, { opened = opened, wall = now, rows_through = state.recorded_rows, id = id })
    if EVENT_TIME and state.recorded > 2 then
        settle_window(state, state.recorded - 2)
    end
    redis.call("HSET", DATA, number, data)
    redis.call("HSET", IDS, id, number .. places)
    if state.early > 0 and redis.call("ZREM", EARLY, id) == 1 then
        adopt_early_feedback(state, id, places)
    end
    return "recorded"
end
