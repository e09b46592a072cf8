"""init_process_group() under launchers that do not set PyTorch's variables."""

import functools
import os
import re
import zlib
from collections.abc import Iterator
from datetime import timedelta
from urllib.parse import parse_qs, urlparse

import torch.distributed as dist
from torch.distributed.constants import default_pg_timeout

from _railhead_torch_hook import RAILHEAD_LAUNCHERS

from ..context import Context, join
from .store import RegionStore

# Between the ports that Railhead derives for itself and those that Linux gives to outgoing connections.
_PORTS = range(28000, 32768)

launched: Context | None = None
"""The context of the job that the launcher started. It lasts as long as the process."""


@functools.cache
def _store_of_job() -> tuple[dist.Store, int, int]:
    global launched
    launched = join()
    return RegionStore(launched), launched.rank, launched.size


def first_host(hosts: str) -> str:
    """The first of a Slurm list such as "rack[1-2]node[07,09-12],login"."""
    return re.sub(r"\[(\d+)[^]]*]", r"\1", hosts).partition(",")[0]


def _store_of_slurm_step(timeout: timedelta) -> tuple[dist.Store, int, int]:
    """Plain srun can pass on no key, but ranks can agree on one through a store."""
    rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_STEP_NUM_TASKS"])
    step = f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}"
    host = os.environ.get("MASTER_ADDR") or first_host(os.environ["SLURM_STEP_NODELIST"])
    port = int(os.environ.get("MASTER_PORT") or _PORTS[zlib.crc32(step.encode()) % len(_PORTS)])
    return dist.TCPStore(host, port, size, rank == 0, timeout, multi_tenant=True), rank, size


def by_launcher(url: str, timeout: timedelta = default_pg_timeout) -> Iterator[tuple[dist.Store, int, int]]:
    """A rendezvous handler, which yields a store, the rank and the size."""
    has_own_way = any(map(os.environ.get, RAILHEAD_LAUNCHERS))
    store, rank, size = _store_of_job() if has_own_way else _store_of_slurm_step(timeout)
    given = parse_qs(urlparse(url).query)
    for name, actual in ("rank", rank), ("world_size", size):
        if name in given and int(given[name][0]) != actual:
            raise ValueError(f"{name} is given as {given[name][0]}, but the launcher has made it {actual}")
    yield store, rank, size
