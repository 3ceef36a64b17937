-- ARGV: writer; the milliseconds that it wants, or 0 to leave the line. Returns how many writers are ahead of it.
if redis.call("EXISTS", HEAD) == 0 then return gone() end
local now, ahead = now_ms(), 0
local line = load_line(now)
if ARGV[2] == "0" then
    leave_line(line, ARGV[1])
else
    while line.writers[ahead + 1] and line.writers[ahead + 1][1] ~= ARGV[1] do ahead = ahead + 1 end
    if line.writers[ahead + 1] and line.ends then return ahead end
    line.writers[ahead + 1] = { ARGV[1], tonumber(ARGV[2]) }
end
save_line(line, now)
return ahead
