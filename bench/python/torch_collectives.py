"""torch_collectives.py BACKEND: rank 0 prints the microseconds of each collective and of a DDP step.

A figure is the median over rounds of the slowest rank's time. A size is that of one rank's larger buffer.
"""

import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn

SECONDS_FOR_EACH, ROUNDS_MIN, ROUNDS_MAX = 0.4, 5, 2000


def time_rounds(operation: Callable[[], object], rounds: int) -> torch.Tensor:
    dist.barrier()
    seconds = []
    for _ in range(rounds):
        began = time.perf_counter()
        operation()
        seconds.append(time.perf_counter() - began)
    slowest = torch.tensor(seconds, dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return slowest


def measure(name: str, operation: Callable[[], object]) -> None:
    rounds = int(SECONDS_FOR_EACH / time_rounds(operation, 3).min())
    median = time_rounds(operation, max(ROUNDS_MIN, min(ROUNDS_MAX, rounds))).median()
    if dist.get_rank() == 0:
        print(f"figure {name} {median * 1e6:.1f}", flush=True)


def measure_ddp() -> None:
    """The model has 12.6 MB of gradients."""
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(3))))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(16, 1024)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    measure("ddp_step", step)


torch.set_num_threads(1)
dist.init_process_group(sys.argv[1])
for label, length in {"8B": 8, "64KiB": 64 << 10, "1MiB": 1 << 20, "64MiB": 64 << 20}.items():
    data = torch.zeros(length // 4)
    measure(f"all_reduce_{label}", lambda: dist.all_reduce(data))
whole, other, part = (
    torch.zeros(1 << 20),
    torch.zeros(1 << 20),
    torch.zeros((1 << 20) // dist.get_world_size()),
)
measure("broadcast_4MiB", lambda: dist.broadcast(whole, 0))
measure("all_gather_4MiB", lambda: dist.all_gather_single(whole, part))
measure("reduce_scatter_4MiB", lambda: dist.reduce_scatter_single(part, whole))
measure("all_to_all_4MiB", lambda: dist.all_to_all_single(other, whole))
measure("barrier", dist.barrier)
measure_ddp()
dist.destroy_process_group()
