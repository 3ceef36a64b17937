-- After the settings and four limits come the writes: each is its kind, and then its fields.
local limits = {
    budget = tonumber(ARGV[2]),
    id_bytes = tonumber(ARGV[5]),
    most_behind = tonumber(ARGV[6]),
    shortest_memory = tonumber(ARGV[7]),
    most_early = tonumber(ARGV[8]),
}
local now = now_ms()
local state = load_state(now)
if not state then
    return gone()
end

local outcomes = {}
local at = 9
while at <= #ARGV do
    local write, fields = feedback, 3
    if ARGV[at] == "Impression" then
        write, fields = record, 5
    end
    outcomes[#outcomes + 1] = write(state, now, limits, unpack(ARGV, at + 1, at + fields))
    at = at + fields + 1
end
save_state(state)
return outcomes
