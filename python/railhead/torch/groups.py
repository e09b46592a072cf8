"""Gives each process group a team. The default group's context serves all of its subgroups."""

import os
import zlib
from typing import NamedTuple

import torch.distributed as dist
from torch._C._distributed_c10d import _DistributedBackendOptions

from ..context import Context, Group, join
from ..errors import Error
from ..team import Team
from . import rendezvous
from .backend import RailheadBackend
from .store import RegionStore

WORLD_TEAM = "torch"


class Members(NamedTuple):
    """As `pg_options`, it makes a default group of a team that exists. The caller still owns the team."""

    context: Context
    team: Team
    epoch: int
    """Tells this group's messages from those of earlier groups in the context."""


class _World(NamedTuple):
    backend: RailheadBackend
    epoch: int


_world: _World | None = None


def _join_through(store: dist.Store, rank: int, size: int) -> tuple[Context, Team]:
    """Only public keys and addresses pass through the store, which is plain TCP."""
    prefixes: list[str] = []

    def allgather(own: bytes) -> list[bytes]:
        prefixes.append(f"railhead/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{len(prefixes)}/")
        store.set(f"{prefixes[-1]}{rank}", own.hex())
        values = store.multi_get([f"{prefixes[-1]}{other}" for other in range(size)])
        return [bytes.fromhex(value.decode()) for value in values]

    # No rank returns from this before all have read their keys. The store may outlive the group, so those go.
    context = join({"job": WORLD_TEAM}, group=Group(rank, size, allgather), job=False)
    try:
        for prefix in prefixes:
            store.delete_key(f"{prefix}{rank}")
        team = context.create_team(WORLD_TEAM, range(size))
        team.barrier()
    except BaseException:
        context._close_unasked(0)
        raise
    return context, team


def _create(options: _DistributedBackendOptions, own_options: object) -> RailheadBackend:
    global _world
    ranks = options.global_ranks_in_group
    name = str(options.group_id)[:40]
    world = _world if ranks and _world and not _world.backend.is_shut_down else None
    launched = rendezvous.launched if _is_launched(options.store) else None
    epoch = world.epoch if world else _world.epoch + 1 if _world and launched and not ranks else 0
    if isinstance(own_options, Members):
        context, team, epoch = own_options
    elif world:
        context = world.backend.context
        team = context.create_team(
            f"{name} in epoch {epoch}" if epoch else name, [world.backend.team.peers[rank] for rank in ranks]
        )
    elif launched:
        context = launched
        team = context.create_team(name if ranks else WORLD_TEAM, ranks or range(context.size))
    else:
        context, team = _join_through(options.store, options.group_rank, options.group_size)
    backend = RailheadBackend(context, team, options.timeout, zlib.crc32(f"{epoch}/{name}".encode()))
    backend.owns_team = not isinstance(own_options, Members)
    backend.owns_context = backend.owns_team and not world and not launched
    backend.elastic_team = (
        team if isinstance(own_options, Members) else world.backend.elastic_team if world else None
    )
    if not ranks:
        _world = _World(backend, epoch)
    return backend


def _is_launched(store: dist.Store) -> bool:
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return isinstance(store, RegionStore)


def create_backend(options: _DistributedBackendOptions, own_options: object) -> RailheadBackend:
    """What PyTorch calls for each process group."""
    try:
        return _create(options, own_options)
    except Error as error:
        raise dist.DistBackendError(f"railhead: {error}") from error


def world_backend() -> RailheadBackend:
    if _world is None or _world.backend.is_shut_down:
        raise dist.DistBackendError('call init_process_group("railhead") first')
    return _world.backend
