"""fidstore train."""
