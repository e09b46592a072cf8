"""Runs each operation on the default group and on one of Gloo's, and compares the results."""

import itertools
import warnings

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

warnings.simplefilter("ignore", FutureWarning)
torch.set_num_threads(1)
dist.init_process_group("railhead")
gloo = dist.new_group(backend="gloo")
rank, size = dist.get_rank(), dist.get_world_size()
assert dist.group.WORLD._get_backend(torch.device("cpu")).name() == "railhead"

INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64, torch.bool]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def ops_for(dtype):
    if dtype.is_complex:
        return [ReduceOp.SUM]
    arithmetic = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
    return arithmetic + ([ReduceOp.AVG] if dtype in FLOATS else [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR])


def all_reduce(make, op, **how):
    data = make()
    return dist.all_reduce(data, op, **how), [data]


def all_reduce_coalesced(make, op, **how):
    data = [make(), make(2)]
    return dist.all_reduce_coalesced(data, op, **how), data


def reduce(make, op, **how):
    data = make()
    return dist.reduce(data, size - 1, op, **how), [data] * (rank == size - 1)


def reduce_scatter(make, op, **how):
    out = make()
    return dist.reduce_scatter(out, [make() for _ in range(size)], op, **how), [out]


def reduce_scatter_single(make, op, **how):
    out = make()
    return dist.reduce_scatter_single(out, make(size), op, **how), [out]


def broadcast(make, **how):
    data = make()
    return dist.broadcast(data, 1, **how), [data]


def all_gather(make, **how):
    out = [make() for _ in range(size)]
    return dist.all_gather(out, make(), **how), out


def all_gather_single(make, **how):
    out = make(size)
    return dist.all_gather_single(out, make(), **how), [out]


def all_gather_in_place(make, **how):
    out = make(size)
    return dist.all_gather_single(out, out.tensor_split(size)[rank], **how), [out]


def all_gather_coalesced(make, **how):
    out = [[make(), make(2)] for _ in range(size)]
    return dist.all_gather_coalesced(out, [make(), make(2)], **how), sum(out, [])


def gather(make, **how):
    out = [make() for _ in range(size)] if rank == 1 else None
    return dist.gather(make(), out, 1, **how), out or []


def scatter(make, **how):
    out = make()
    return dist.scatter(out, [make() for _ in range(size)] if rank == 1 else None, 1, **how), [out]


def all_to_all(make, **how):
    out = [make() for _ in range(size)]
    return dist.all_to_all(out, [make() for _ in range(size)], **how), out


def all_to_all_single(make, **how):
    out = make(size)
    return dist.all_to_all_single(out, make(size), **how), [out]


def all_to_all_uneven(make, **how):
    rows = len(make())
    out, data = make(size * rank), make(sum(range(size)))
    return dist.all_to_all_single(
        out, data, [rows * rank] * size, [rows * to for to in range(size)], **how
    ), [out]


def send_and_receive(make, group, async_op):
    out = make()
    ops = [
        dist.P2POp(dist.isend, make(), (rank + 1) % size, group, 7),
        dist.P2POp(dist.irecv, out, (rank - 1) % size, group, 7),
    ]
    for work in dist.batch_isend_irecv(ops):
        work.wait()
    return None, [out]


REDUCING = [all_reduce, all_reduce_coalesced, reduce, reduce_scatter, reduce_scatter_single]
MOVING = [
    broadcast,
    all_gather,
    all_gather_single,
    all_gather_in_place,
    all_gather_coalesced,
    gather,
    scatter,
    all_to_all,
    all_to_all_single,
    all_to_all_uneven,
    send_and_receive,
]


def outcome(function, dtype, rows, strided, *op, **how):
    """The values are small multiples of the size, so that every order of operations gives the same result."""
    random = torch.Generator().manual_seed(rank)

    def make(blocks=1):
        values = (torch.randint(0, 3, (rows * blocks, 2), generator=random) * size).to(dtype)
        return values.t().contiguous().t() if strided else values

    work, results = function(make, *op, **how)
    if work:
        work.wait()
        assert how["group"] or "coalesced" in function.__name__ or work.is_completed()
    return results


def compare(function, dtype, rows, *op):
    """Gloo takes no strided tensors in some of these, and misreads them in others."""
    expected = outcome(function, dtype, rows, False, *op, group=gloo, async_op=False)
    for strided, async_op in itertools.product([False, True], repeat=2):
        actual = outcome(function, dtype, rows, strided, *op, group=None, async_op=async_op)
        assert all(
            torch.equal(*pair) for pair in zip(actual, expected, strict=True)
        ), f"{function.__name__} of {rows} rows of {dtype} by {op}, {strided=}: {actual} is not {expected}"


for dtype in INTEGERS + FLOATS + [torch.complex64]:
    for function in REDUCING:
        for op in (
            ops_for(dtype)
            if function is all_reduce or dtype in (torch.int32, torch.float32)
            else [ReduceOp.SUM]
        ):
            compare(function, dtype, 5, op)
    for function in (
        [broadcast, all_gather, all_to_all_single] if dtype.is_complex else MOVING
    ):  # as Gloo allows
        compare(function, dtype, 5)
for rows in 0, 100000:
    for function in REDUCING:
        compare(function, torch.float32, rows, ReduceOp.SUM)
    for function in MOVING:
        compare(function, torch.float32, rows)

sparse = [
    torch.sparse_coo_tensor([[rank, 5]], torch.ones(2, 3), (6, 3), check_invariants=True) for _ in range(2)
]
dist.all_reduce(sparse[0])
dist.all_reduce(sparse[1], group=gloo)
assert torch.equal(sparse[0].to_dense(), sparse[1].to_dense())

objects = [None] * size
dist.all_gather_object(objects, {"rank": rank})
assert objects == [{"rank": other} for other in range(size)]
objects = ["from", rank]
dist.broadcast_object_list(objects, 2)
assert objects == ["from", 2]

ends = dist.new_group([0, size - 1])
value = torch.tensor([rank])
if rank in (0, size - 1):
    dist.all_reduce(value, group=ends)
    assert value == size - 1
if rank == size - 1:
    dist.send(torch.tensor([1]), 0)
    dist.send(torch.tensor([2]), 0, ends)
if rank == 0:
    assert dist.recv(value, group=ends) == size - 1 and value == 2
    assert dist.recv(value) == size - 1 and value == 1

# A collective goes on with no call, and a callback may wait for another.
if rank == 0:
    value = torch.ones(1)
    work = dist.all_reduce(value, async_op=True)
    assert not work.is_completed()
    dist.barrier(gloo)
else:
    dist.barrier(gloo)
    work = dist.all_reduce(torch.ones(1), async_op=True)
again = work.get_future().then(
    lambda done: dist.all_reduce(done.value()[0], async_op=True).get_future().wait()
)
assert again.wait()[0] == size * size

dist.monitored_barrier()

# Nothing of a group reaches the next, and its collectives end even if nobody waits for them.
if rank == 0:
    dist.irecv(torch.zeros(1), 1)
dist.destroy_process_group()
dist.init_process_group("railhead")
value = torch.tensor([float(rank)])
if rank < 2:
    dist.send(value, 0) if rank else dist.recv(value, 1)
work = dist.broadcast(value, 0, async_op=True)
assert rank == 0 or work.wait() and value == 1
dist.destroy_process_group()
print("all agree")
