local now = now_ms()
local state = load_state(now)
if not state then
    return gone()
end
state.window = tonumber(ARGV[1])
expire_early_feedback(state, now, tonumber(ARGV[5]), tonumber(ARGV[6]))

-- Windows end in the order of their numbers, so the last that has ended is found by bisection.
local low, high = state.closed, state.recorded
while low < high do
    local middle = math.ceil((low + high) / 2)
    if closed_for(state, middle) >= 0 then
        low = middle
    else
        high = middle - 1
    end
end
if low > state.closed then
    state.closed = low
    state.closed_rows = index_entry(low).rows_through
end
save_state(state)

local oldest = math.max(state.acknowledged, state.trimmed) + 1
return { cjson.encode(state), oldest <= state.closed and math.max(closed_for(state, oldest), 0) or 0 }
