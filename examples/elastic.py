"""Trains a classifier with DDP, and goes on when ranks die or come back.

    export RAILHEAD_KEY=$(railhead keygen)
    railhead run -n 4 --keep-going python elastic.py

Kill any rank, and start a replacement with the command that the survivors print.
"""

import argparse
import hashlib
import sys

import torch
import torch.distributed as dist
from torch import nn

from railhead.torch import ElasticDDP

FEATURES, CLASSES, BATCH = 32, 4, 240

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--steps", type=int, default=5000)
parser.add_argument("--join", metavar="URI", help="join the training that the process with this URI is in")
arguments = parser.parse_args()

torch.set_num_threads(1)
torch.manual_seed(0)
truth = torch.randn(FEATURES, CLASSES)
model = nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, CLASSES))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

if not arguments.join:
    dist.init_process_group("railhead")
trainer = ElasticDDP(model, optimizer, contact=arguments.join)

epoch = None
while trainer.step < arguments.steps:
    rank, size = dist.get_rank(), dist.get_world_size()
    if rank == 0 and epoch != trainer.epoch:
        command = f"python {sys.argv[0]} --steps {arguments.steps} --join '{trainer.uri}'"
        print(f"step {trainer.step}: {size} ranks; add one with: {command}", flush=True)
    epoch = trainer.epoch

    # The step decides the batch, and the ranks of the moment share it.
    samples = torch.randn(BATCH, FEATURES, generator=torch.Generator().manual_seed(trainer.step))[rank::size]
    with trainer.attempt():
        loss = nn.functional.cross_entropy(trainer.model(samples), (samples @ truth).argmax(1))
        loss.backward()

samples = torch.randn(10000, FEATURES, generator=torch.Generator().manual_seed(arguments.steps))
right = (model(samples).argmax(1) == (samples @ truth).argmax(1)).float().mean()
weights = hashlib.sha256(repr([weight.tolist() for weight in model.parameters()]).encode()).hexdigest()
print(f"step {trainer.step} on {dist.get_world_size()} ranks: {right:.1%} right, weights {weights[:16]}")
dist.destroy_process_group()
