"""PyTorch's own ways of training, on the back end that the argument names. Rank 0 prints the results."""

import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

torch.set_num_threads(1)
backend = sys.argv[1]
dist.init_process_group(backend)
if backend == "railhead":  # Gloo may find a peer's former address in torchrun's store.
    dist.destroy_process_group()
    dist.init_process_group(backend)
rank = dist.get_rank()
mesh = init_device_mesh("cpu", (2,))


def new_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))


def report(name, tensors):
    whole = [tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor for tensor in tensors]
    if rank == 0:
        print("result:", name, [tensor.double().square().sum().item() for tensor in whole], flush=True)


def train(name, model, seed=rank):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    data = torch.Generator().manual_seed(seed)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(4, 8, generator=data)).square().mean().backward()
        optimizer.step()
    report(name, model.parameters())
    return model


train("DDP", nn.parallel.DistributedDataParallel(new_model(), find_unused_parameters=True))
train(
    "tensor parallel",
    parallelize_module(new_model(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()}),
    0,
)
sharded = train("FSDP2", fully_shard(new_model(), mesh=mesh))

rows = distribute_tensor(torch.arange(15.0).view(5, 3), mesh, [Shard(0)])
columns = rows.redistribute(mesh, [Shard(1)])
product = columns @ columns.t()
assert product.placements == (Partial(),)
report(
    "DTensor", [columns, product.redistribute(mesh, [Shard(0)]), product.redistribute(mesh, [Replicate()])]
)

layer = new_model()[2 * rank]
schedule = Schedule1F1B(PipelineStage(layer, rank, 2, torch.device("cpu")), 4, loss_fn=nn.functional.mse_loss)
schedule.step(torch.randn(8, 8)) if rank == 0 else schedule.step(target=torch.ones(8, 8))
report("pipeline", [layer.weight.grad])

checkpoint.save(sharded.state_dict(), checkpoint_id=f"{backend}-now")
checkpoint.async_save(sharded.state_dict(), checkpoint_id=f"{backend}-later").result()
for name in "now", "later":
    state = fully_shard(new_model(), mesh=mesh).state_dict()
    checkpoint.load(state, checkpoint_id=f"{backend}-{name}")
    report(f"checkpoint {name}", state.values())
dist.barrier()
dist.destroy_process_group()
