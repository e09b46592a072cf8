"""Rank 1 hangs in its third step, until the others have finished without it."""

import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist

from railhead.torch import ElasticDDP

dist.init_process_group("railhead")
hangs = dist.get_rank() == 1
model = torch.nn.BatchNorm1d(2)
optimizer = torch.optim.SGD(model.parameters())
torch.nn.parallel.DistributedDataParallel(model)  # the first one is slow to make
dist.barrier()
trainer = ElasticDDP(model, optimizer, timeout=timedelta(seconds=3))
while trainer.step < 5:
    with trainer.attempt():
        loss = trainer.model(torch.randn(4, 2)).sum()
        while hangs and trainer.step == 2 and not os.path.exists("done.cue"):
            time.sleep(0.02)
        loss.backward()
print(f"{trainer.step} steps, {dist.get_world_size()} ranks, {model.num_batches_tracked} batches")
open("done.cue", "w").close()
