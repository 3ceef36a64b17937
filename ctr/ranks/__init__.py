"""Training in several processes, over `torch.distributed`.

group.py   sends NumPy arrays between the ranks of a process group
store.py   a store whose `lookup` and `update` all ranks call together, each serving the shards that it owns
"""
