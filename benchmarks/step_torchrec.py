"""One rank's steps on TorchRec's row-wise sharded embeddings over Gloo, with the variables that torchrun sets."""

import torch
import torch.distributed as distributed
import workload
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec import EmbeddingCollection, EmbeddingConfig, KeyedJaggedTensor
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embedding import EmbeddingCollectionSharder
from torchrec.distributed.sharding_plan import construct_module_sharding_plan, row_wise
from torchrec.distributed.types import ShardingPlan
from torchrec.optim.rowwise_adagrad import RowWiseAdagrad

MOST_ROWS = 100_000  # in a slot
FEWEST_ROWS = 64  # so that every rank has some of each table


def main() -> None:
    distributed.init_process_group("gloo")
    sizes = [min(max(count, FEWEST_ROWS), MOST_ROWS) for count in workload.CARDINALITIES]
    names = [f"C{slot}" for slot in range(len(sizes))]
    tables = [
        EmbeddingConfig(name=name, num_embeddings=size, embedding_dim=workload.DIM, feature_names=[name])
        for name, size in zip(names, sizes, strict=True)
    ]
    collection = EmbeddingCollection(tables, device=torch.device("meta"))
    _apply_optimizer_in_backward(RowWiseAdagrad, collection.parameters(), {"lr": 0.05})
    sharder = EmbeddingCollectionSharder()
    plan = construct_module_sharding_plan(collection, dict.fromkeys(names, row_wise()), sharder, device_type="cpu")
    model = DistributedModelParallel(
        collection, device=torch.device("cpu"), plan=ShardingPlan({"": plan}), sharders=[sharder]
    )

    batches = workload.batches(distributed.get_rank(), workload.RANK_ROWS, workload.RANK_BATCHES)
    gradients = list(torch.from_numpy(workload.gradients(batches)).split(workload.RANK_ROWS))
    moduli = torch.tensor(sizes).repeat_interleave(workload.RANK_ROWS)
    lengths = torch.ones(len(moduli), dtype=torch.int32)

    def step(ids: torch.Tensor) -> None:
        vectors = model(KeyedJaggedTensor(names, ids, lengths=lengths)).wait()
        torch.autograd.backward([vectors[name].values() for name in names], gradients)

    workload.measure_rank(step, [torch.from_numpy(fids) % moduli for fids in batches], distributed.barrier)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
