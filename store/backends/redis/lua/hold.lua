-- Keep the log from being trimmed while an export follows it.
local holder = ARGV[1]
local first_needed = ARGV[2] -- "" when the export is done
local hold_ms = tonumber(ARGV[3])

if redis.call("EXISTS", HEAD) == 0 then return gone() end
local now = now_ms()
local holds = load_holds(now)
holds[holder] = first_needed ~= "" and { first_needed, digits(now + hold_ms) } or nil
redis.call("HSET", HEAD, "holds", cjson.encode(holds))
