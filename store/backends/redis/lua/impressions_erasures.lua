local stored = redis.call("GET", STATE)
local newer = stored and cjson.decode(stored).erasures - tonumber(ARGV[1]) or 0
return newer > 0 and redis.call("LRANGE", ERASURES, -newer, -1) or {}
