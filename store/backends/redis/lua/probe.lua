-- This does nothing. Redis refuses to start it if it is full, or would refuse a write for another reason.
return 1
