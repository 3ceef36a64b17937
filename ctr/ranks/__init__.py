"""Training in several processes, over `torch.distributed`.

meeting.py  how the ranks of `fidstore train` find each other
orders.py   orders from rank 0 to the others
group.py    sends NumPy arrays between the ranks of a process group
store.py    a store whose `lookup` and `update` all ranks call together, each serving the shards that it owns
"""
