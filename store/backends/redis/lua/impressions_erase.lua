local stored = redis.call("GET", STATE)
local state = stored and cjson.decode(stored)
if state and state.recorded > state.trimmed then
    state.erasures = state.erasures + 1
    local erasure = struct.pack("<i8i8", state.erasures, state.recorded) .. ARGV[1]
    state.bytes = state.bytes + #erasure
    redis.call("RPUSH", ERASURES, erasure)
    save_state(state)
end
return 0
