"""Each rank sums the squares of its share of the rows, and `torch.distributed` adds up the ranks.

    torchrun --nproc-per-node 2 examples/distributed.py

Ranks take a GPU each where there are enough, else the CPU. All share one cache of compiled kernels.
"""

import os

import cuda.tile as ct
import torch
import torch.distributed as dist

import tiletriton

ROWS, COLUMNS = 32, 64


@ct.kernel
def column_squares(x, sums):
    total = ct.zeros((ROWS, COLUMNS), ct.float32)
    for step in range(ct.cdiv(x.shape[0], ROWS)):
        tile = ct.load(x, (step, ct.bid(0)), (ROWS, COLUMNS), padding_mode=ct.PaddingMode.ZERO)
        total += tile * tile
    ct.store(sums, (ct.bid(0),), ct.sum(total, 0))


def main():
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else "cpu")
    dist.init_process_group("nccl" if on_gpus else "gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    whole = torch.randn(300 * ranks, 200, generator=torch.Generator().manual_seed(0))
    share, sums = whole.chunk(ranks)[rank].to(device), torch.empty(200, device=device)
    tiletriton.launch(column_squares, ct.cdiv(200, COLUMNS), share, sums)
    dist.all_reduce(sums)

    torch.testing.assert_close(sums.cpu(), whole.square().sum(0))
    print(f"rank {rank} of {ranks} on {device}: the sums match torch's\n", end="")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
