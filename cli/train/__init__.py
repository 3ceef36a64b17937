"""`fidstore train`: `command.py` has its options, and `run.py` what it does with them."""
