-- The write lock's queue is a list of { writer, milliseconds wanted }. The first writer holds the lock, until `ends`.
local function load_queue(now)
    local stored = redis.call("HMGET", HEAD, "queue", "lock_ends")
    local queue = { writers = stored[1] and cjson.decode(stored[1]) or {}, ends = tonumber(stored[2]) }
    queue.was_stored = stored[1]
    if queue.writers[1] and queue.ends <= now then
        table.remove(queue.writers, 1)
        queue.ends = nil
    end
    return queue
end

local function leave_queue(queue, writer)
    for place = #queue.writers, 1, -1 do
        if queue.writers[place][1] == writer then
            table.remove(queue.writers, place)
            if place == 1 then queue.ends = nil end
        end
    end
end

local function save_queue(queue, now)
    if queue.writers[1] then
        local ends = queue.ends or now + queue.writers[1][2]
        redis.call("HSET", HEAD, "queue", cjson.encode(queue.writers), "lock_ends", digits(ends))
    elseif queue.was_stored then
        redis.call("HDEL", HEAD, "queue", "lock_ends")
    end
end
