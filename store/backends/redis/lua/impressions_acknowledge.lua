local budget, through, progress = tonumber(ARGV[2]), tonumber(ARGV[5]), ARGV[6]
local kept_windows, shortest_memory = tonumber(ARGV[7]), tonumber(ARGV[8])
local id_bytes, most_cleaned = tonumber(ARGV[9]), tonumber(ARGV[10])

local now = now_ms()
local state = load_state(now)
if not state then
    return gone()
end
state.acknowledged = math.min(through, state.closed)
state.progress = progress

local function is_old(number)
    return closed_for(state, number) >= kept_windows * state.window
end

for number = state.trimmed + 1, math.min(state.acknowledged, state.trimmed + most_cleaned) do
    if state.bytes <= budget * 0.5 and not is_old(number) then
        break
    end
    state.bytes = state.bytes - redis.call("HSTRLEN", DATA, digits(number))
    redis.call("HDEL", DATA, digits(number))
    state.trimmed = number
end

for number = state.forgotten + 1, math.min(state.trimmed, state.forgotten + most_cleaned) do
    local entry = index_entry(number)
    if state.bytes <= budget * 0.9 and not (entry.wall + shortest_memory <= now and is_old(number)) then
        break
    end
    local places_bytes = redis.call("HSTRLEN", IDS, entry.id) - #digits(number)
    state.bytes = state.bytes - places_bytes - id_bytes
    redis.call("HDEL", IDS, entry.id)
    redis.call("HDEL", LABELS, entry.id)
    redis.call("HDEL", INDEX, digits(number))
    state.forgotten = number
end

for _ = 1, most_cleaned do
    local erasure = redis.call("LINDEX", ERASURES, 0)
    if not erasure or struct.unpack("<i8", erasure, 9) > state.trimmed then
        break
    end
    state.bytes = state.bytes - #erasure
    redis.call("LPOP", ERASURES)
end
save_state(state)
return 0
