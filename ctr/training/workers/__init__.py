"""One `Trainer` whose batches are learned by several ranks.

Rank 0 has the trainer, with its source, its scores and its lease. For each batch:

    rank 0 sends each rank its share -> collective lookup -> each predicts, and computes its gradients
    -> one collective update, while each steps its own copy of the dense model -> the predictions go to rank 0

So the embedding rows and the counts learn as they would from the whole batch in one process. The copies of the dense
model are averaged every few batches (local SGD; Stich, 2019), which costs far less than summing every gradient.

leader.py     rank 0's side
follower.py   the other ranks' side
share.py      what every rank does with its share of a batch, and the averaging
parsing.py    sharing the parsing of a file
wire.py       a batch as bytes
"""
