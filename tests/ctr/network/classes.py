"""Models of a user's own: one with every awkward part, and some that do not fit."""

import torch
from torch import nn


class Plain(nn.Module):
    def __init__(self, dims, tasks):
        super().__init__()
        self.tasks = tasks
        self.head = nn.Linear(sum(dims.values()), len(tasks))

    def forward(self, vectors):
        return dict(zip(self.tasks, self.head(torch.cat(list(vectors.values()), 1)).T, strict=True))


class Awkward(nn.Module):
    def __init__(self, dims, tasks):
        super().__init__()
        self.tasks = tasks
        self.layers = nn.Sequential(nn.LazyLinear(16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2))
        self.first = nn.Linear(16, 16)
        self.tied = nn.Linear(16, 16)
        self.tied.weight = self.first.weight
        self.unused = nn.Linear(2, 2)
        self.frozen = nn.Parameter(torch.randn(16), requires_grad=False)
        self.sparse = nn.Embedding(3, 16, sparse=True)
        self.head = nn.Linear(16, len(tasks))
        self.register_buffer("calls", torch.zeros(()), persistent=False)

    def forward(self, vectors):
        assert vectors.batch.labels is None
        if self.training:
            self.calls = self.calls + 1
        vectors["user"].mul_(2)
        hidden = self.layers(torch.cat([*vectors.values(), *vectors.counts.values(), *vectors.numbers.values()], 1))
        hidden = hidden + self.tied(self.first(hidden + self.frozen)) + self.sparse(torch.tensor([1]))
        hidden = hidden + self.calls / 999
        return dict(zip(self.tasks, self.head(hidden).T, strict=True))


class Fixed(nn.Module):
    def __init__(self, dims, tasks):
        super().__init__()

    def forward(self, vectors):
        ones = torch.ones(len(vectors["user"]))
        return {"seconds": 7 * ones, "click": 0 * ones, "like": -ones}


class NoArguments(nn.Module):
    def __init__(self):
        super().__init__()


class NotAModule:
    pass


class Bare(Plain):
    def forward(self, vectors):
        return super().forward(vectors)["click"]


class WrongKeys(Plain):
    def forward(self, vectors):
        return {"clik": super().forward(vectors)["click"]}


class Columns(Plain):
    def forward(self, vectors):
        return {task: output[:, None] for task, output in super().forward(vectors).items()}


class UnknownSlot(Plain):
    def forward(self, vectors):
        return vectors["nobody"]


class NanForLongVideos(Plain):
    def forward(self, vectors):
        spoiler = torch.from_numpy(1e6 - vectors.batch.numbers[:, 0]).sqrt() * 0
        return {task: output + spoiler for task, output in super().forward(vectors).items()}


class NanGradient(Plain):
    def forward(self, vectors):
        return {task: output + (0 * output).sqrt() for task, output in super().forward(vectors).items()}
