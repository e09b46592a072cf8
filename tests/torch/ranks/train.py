"""train.py BACKEND STEPS: a deterministic run of DDP. With 0 steps it runs until the cue "stop"."""

import hashlib
import itertools
import os
import sys

import torch
import torch.distributed as dist
from torch import nn

torch.set_num_threads(1)
dist.init_process_group(sys.argv[1])
torch.manual_seed(0)
teacher = torch.randn(128, 128) / 12
model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 128))
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
data = torch.Generator().manual_seed(1 + dist.get_rank())
for step in itertools.count(1):
    batch = torch.randn(8, 128, generator=data)
    optimizer.zero_grad()
    nn.functional.mse_loss(model(batch), batch @ teacher).backward()
    optimizer.step()
    if step == 1:
        print("training", flush=True)
    stops = torch.tensor(step == int(sys.argv[2]) or int(sys.argv[2]) == 0 and os.path.exists("stop.cue"))
    dist.broadcast(stops, 0)
    if stops:
        break

weights = hashlib.sha256(nn.utils.parameters_to_vector(model.parameters()).detach().numpy().tobytes())
backend = dist.group.WORLD._get_backend(torch.device("cpu"))
print(f"{step} steps on {backend.name()} gave {weights.hexdigest()}")
if backend.name() == "railhead":
    print(f'{{"failed": {backend.context.counters().rails_failed}}}')
dist.destroy_process_group()
