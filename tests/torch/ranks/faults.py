"""Three ranks meet one fault after another, and print the errors."""

import os
import signal
from datetime import timedelta

import torch
import torch.distributed as dist
from torch._subclasses import FakeTensorMode

import railhead.torch  # noqa: F401

dist.init_process_group("railhead")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))


def fails(name, call):
    try:
        call()
    except RuntimeError as error:
        print(f"{name}: {error}".replace("\n", " "), flush=True)
    else:
        raise AssertionError(f"{name} did not fail")


with FakeTensorMode():
    on_gpu = torch.empty(2, device="cuda")
backend = dist.group.WORLD._get_backend(torch.device("cuda"))
fails("cuda", lambda: backend.allreduce([on_gpu], dist.AllreduceOptions()))

fails("mismatch", lambda: dist.all_reduce(torch.ones(1 + rank // 2)))

hasty = dist.new_group(timeout=timedelta(seconds=1 if rank == 0 else 100))
if rank != 2:
    fails("timeout", lambda: dist.all_reduce(torch.ones(1), group=hasty))
polled = dist.new_group(timeout=timedelta(seconds=0.2))
if rank == 0:
    work = dist.barrier(polled, async_op=True)
    while not work.is_completed():
        pass
    fails("polled", work.wait)
    value = torch.zeros(1)
    work = dist.irecv(value, 2)
    fails("wait", lambda: work.wait(timedelta(seconds=0.1)))
dist.barrier()
if rank == 2:
    dist.send(torch.ones(1), 0)
    dist.send(torch.ones(1), 0)
if rank == 0:
    assert work.wait() and value == 1
    fails("short", lambda: dist.recv(torch.ones(2), 2))

loss = model(torch.ones(2)).sum()
dist.barrier()
if rank == 2:
    for other in 0, 1:
        dist.recv(torch.ones(1), other)
    os.kill(os.getpid(), signal.SIGKILL)
dist.send(torch.ones(1), 2)
fails("death", loss.backward)
