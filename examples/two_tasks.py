"""A model of your own for two tasks or more: a mixture of experts with a gate for each task (MMoE; Ma et al., 2018).

In this folder:

    fidstore train views.csv --label click,watch_seconds --model two_tasks:Experts --store data
    fidstore serve --model two_tasks:Experts --store data
"""

from typing import Any

import torch
from torch import nn

EXPERTS = 3
HIDDEN = 32


class Experts(nn.Module):
    def __init__(self, dims: dict[str, int], tasks: list[str]) -> None:
        super().__init__()
        self.tasks = tasks
        # A lazy layer takes its input's width from the first call, so the counts and numbers need no arithmetic here.
        self.experts = nn.Sequential(nn.LazyLinear(EXPERTS * HIDDEN), nn.ReLU(), nn.Dropout(0.1))
        self.gates = nn.LazyLinear(len(tasks) * EXPERTS)
        self.heads = nn.ModuleList(nn.Linear(HIDDEN, 1) for _ in tasks)

    def forward(self, vectors: Any) -> dict[str, torch.Tensor]:
        pooled = []
        for slot, vector in vectors.items():
            if slot in vectors.lengths:  # a sequence is (rows, length, dim), padded with zeros
                vector = vector.sum(1) / vectors.lengths[slot].clamp(min=1)[:, None]
            pooled.append(vector)
        inputs = torch.cat([*pooled, *vectors.counts.values(), *vectors.numbers.values()], 1)

        experts = self.experts(inputs).unflatten(1, (EXPERTS, HIDDEN))
        gates = self.gates(inputs).unflatten(1, (len(self.tasks), EXPERTS)).softmax(2)
        mixed = gates @ experts  # (rows, tasks, HIDDEN)
        return {task: self.heads[index](mixed[:, index])[:, 0] for index, task in enumerate(self.tasks)}
