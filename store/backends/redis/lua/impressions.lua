-- This is put before every script of the impression log, which ../../impressions.py explains. The log lies with shard 0.
--   :impressions            the state, as JSON
--   :impressions:index      a hash: number to the start of its window, the wall clock, the examples so far, and the id
--   :impressions:data       a hash: number to the impression's bytes
--   :impressions:ids        a hash: id to the number, and then the places of the recorded rows
--   :impressions:labels     a hash: id to its feedback
--   :impressions:early      a sorted set: the ids that have feedback but no impression, by the wall clock
--   :impressions:erasures   a list: the serial number, the last impression that it applies to, and the FIDs
-- A script that takes settings has them first: the window, the budget, 1 for event time, and the state of a new log.
local STATE = HEAD .. ":impressions"
local INDEX = STATE .. ":index"
local DATA = STATE .. ":data"
local IDS = STATE .. ":ids"
local LABELS = STATE .. ":labels"
local EARLY = STATE .. ":early"
local ERASURES = STATE .. ":erasures"
local EVENT_TIME = ARGV[3] == "1"

-- Returns nil if the namespace does not exist, so that nothing is written after a drop.
local function load_state(now)
    local stored = redis.call("GET", STATE)
    if not stored and redis.call("EXISTS", HEAD) == 0 then
        return nil
    end
    local state = cjson.decode(stored or ARGV[4])
    if not stored then
        state.window = tonumber(ARGV[1])
    end
    if not EVENT_TIME then
        state.clock = math.max(state.clock, now)
    end
    return state
end

local function save_state(state)
    redis.call("SET", STATE, cjson.encode(state))
end

local function index_entry(number)
    local opened, wall, rows_through, id = struct.unpack("<dddc16", redis.call("HGET", INDEX, digits(number)))
    return { opened = opened, wall = wall, rows_through = rows_through, id = id }
end

local function put_index_entry(number, entry)
    local packed = struct.pack("<dddc16", entry.opened, entry.wall, entry.rows_through, entry.id)
    redis.call("HSET", INDEX, digits(number), packed)
end

-- How long ago, by the log's clock, an impression's window ended. It is negative while the window is open.
local function closed_for(state, number)
    if EVENT_TIME and number > state.recorded - 2 then
        return -1
    end
    return state.clock - index_entry(number).opened - state.window
end

local function count_semicolons(text)
    local _, count = string.gsub(text, ";", ";")
    return count
end

local function expire_early_feedback(state, now, shortest_memory, most)
    for _ = 1, 256 do
        local oldest = redis.call("ZRANGE", EARLY, 0, 0, "WITHSCORES")
        if #oldest == 0 or (state.early <= most and oldest[2] + math.max(state.window, shortest_memory) > now) then
            return
        end
        local count = count_semicolons(redis.call("HGET", LABELS, oldest[1]))
        state.early = state.early - count
        state.unmatched = state.unmatched + count
        redis.call("HDEL", LABELS, oldest[1])
        redis.call("ZREM", EARLY, oldest[1])
    end
end
