"""messages.py LIBRARY CASE BYTES: two ranks time a ping-pong or a stream, and rank 0 prints a line of JSON.

LIBRARY is railhead, mpi4py or pyzmq, and CASE is latency or rate. Each library runs the same loops, on its
blocking calls for buffers.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

BATCHES, BATCH_BYTES, ROUNDS_MAX = 15, 100 << 20, 20000


class Contender(NamedTuple):
    rank: int
    send: Callable[[Any, int], object]
    receive: Callable[[Any, int], object]
    other: int
    """The second argument of both, which is the peer or pyzmq's flags."""


def start_railhead() -> Contender:
    import railhead

    job = railhead.join()
    return Contender(job.rank, job.send, job.recv_into, 1 - job.rank)


def start_mpi4py() -> Contender:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    return Contender(world.rank, world.Send, world.Recv, 1 - world.rank)


def start_pyzmq() -> Contender:
    import zmq

    rank = int(os.environ["RAILHEAD_RANK"])
    socket = zmq.Context.instance().socket(zmq.PAIR)
    (socket.connect if rank else socket.bind)(os.environ["ENDPOINT"])
    return Contender(rank, socket.send, lambda _, flags: socket.recv(flags), 0)


def ping_pong(contender: Contender, data: bytearray, rounds: int) -> None:
    rank, send, receive, other = contender
    first, second = (receive, send) if rank else (send, receive)
    for _ in range(rounds):
        first(data, other)
        second(data, other)


def stream(contender: Contender, data: bytearray, rounds: int) -> None:
    rank, send, receive, other = contender
    many, one = (receive, send) if rank else (send, receive)
    for _ in range(rounds):
        many(data, other)
    one(data, other)


def main() -> None:
    library, case, length = sys.argv[1], sys.argv[2], int(sys.argv[3])
    contender = {"railhead": start_railhead, "mpi4py": start_mpi4py, "pyzmq": start_pyzmq}[library]()
    if library != "pyzmq":  # which has threads of its own
        os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[contender.rank]})
    data, rounds = bytearray(length), min(ROUNDS_MAX, BATCH_BYTES // length)
    seconds = []
    for _ in range(BATCHES):
        began = time.perf_counter()
        (ping_pong if case == "latency" else stream)(contender, data, rounds)
        seconds.append((time.perf_counter() - began) / rounds)
    each = statistics.median(seconds)
    if contender.rank == 0:
        print(json.dumps({"value": round(each / 2 * 1e6 if case == "latency" else 1e-6 / each, 3)}))


main()
