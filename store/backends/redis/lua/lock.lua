-- Join the write lock's queue, or leave it. Returns how many writers are ahead.
local writer = ARGV[1]
local wanted_ms = tonumber(ARGV[2]) -- 0 to leave

if redis.call("EXISTS", HEAD) == 0 then return gone() end
local now = now_ms()
local queue = load_queue(now)
local ahead = 0
if wanted_ms == 0 then
    leave_queue(queue, writer)
else
    while queue.writers[ahead + 1] and queue.writers[ahead + 1][1] ~= writer do ahead = ahead + 1 end
    if queue.writers[ahead + 1] and queue.ends then return ahead end
    queue.writers[ahead + 1] = { writer, wanted_ms }
end
save_queue(queue, now)
return ahead
