"""Data-parallel training that goes on when ranks die, and takes new ones in."""

import contextlib
import io
from array import array
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.constants import default_pg_timeout
from torch.nn.parallel import DistributedDataParallel

from .._core import Request
from .._log import logger
from ..context import join
from ..errors import Error, Expelled, Revoked, Timeout
from ..team import Team
from .groups import WORLD_TEAM, Members, world_backend

_NEWCOMER = -1


class ElasticDDP:
    """Runs the steps of DistributedDataParallel so that all surviving ranks take each step, or none does.

        trainer = ElasticDDP(model, optimizer)
        while trainer.step < STEPS:
            with trainer.attempt():
                loss_of(trainer.model, batch(trainer.step, dist.get_rank(), dist.get_world_size())).backward()

    Whenever the ranks change, it makes a new default process group and wraps the model again. That needs
    neither a store nor rank 0. Make any subgroups again when `epoch` changes.

    Call it after init_process_group("railhead"). A process that joins later instead passes `contact`, the
    `uri` of any rank, and needs the job's key. It gets the state of the model, the optimizer and the
    scheduler from the others. A rank that keeps the others waiting for the timeout is expelled. The other
    keywords go to DistributedDataParallel.
    """

    model: DistributedDataParallel
    """The wrapped model. It is another object in each epoch."""

    step: int
    """The number of steps that have been taken."""

    epoch: int
    """A number that grows whenever the ranks change."""

    def __init__(
        self,
        module: nn.Module,
        optimizer: torch.optim.Optimizer,
        scheduler: torch.optim.lr_scheduler.LRScheduler | None = None,
        *,
        contact: str | None = None,
        timeout: timedelta | None = None,
        **ddp_options: Any,
    ) -> None:
        self._module, self._optimizer, self._scheduler = module, optimizer, scheduler
        self._ddp_options = ddp_options
        self.epoch = 0
        if contact is None:
            backend = world_backend()
            backend.owns_team = backend.owns_context = False
            self._context, self._team = backend.context, backend.team
            self._timeout = timeout or backend.options._timeout
            self.step = 0
        else:
            self._context = join(job=False)
            self._timeout = timeout or default_pg_timeout
            self._team = self._context.join_team(
                self._context.add_peer(contact), WORLD_TEAM, timeout=self._timeout.total_seconds()
            )
            self.step = _NEWCOMER
        self._regroup()

    @property
    def uri(self) -> str:
        """The `contact` by which another process can join."""
        return self._context.uri

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Zero the gradients, let the block compute them, and then step the optimizer and the scheduler.

        If a rank is lost meanwhile, the block is left early, and nothing has changed but the process group.
        It raises railhead.Expelled if the others go on without this process.
        """
        buffers = [buffer.clone() for buffer in self._module.buffers()]
        self._optimizer.zero_grad()
        try:
            yield
            larger = self._wait(self._team.iadmit())  # uniform, so it also commits the step
        except (RuntimeError, Error):
            if not self._has_failed():
                raise
            with torch.no_grad():
                for buffer, saved in zip(self._module.buffers(), buffers):
                    buffer.copy_(saved)
            self._shrink()
            self._regroup()
            return
        self._optimizer.step()
        if self._scheduler:
            self._scheduler.step()
        self.step += 1
        if larger:
            self._replace_team(larger)
            self._regroup()

    # ---- Changing the team ----

    def _has_failed(self) -> bool:
        try:
            self._team.check()
        except Revoked as error:
            logger.warning("%s", error)
            return True
        return False

    def _wait(self, request: Request[Any]) -> Any:
        while True:
            try:
                return request.wait(self._timeout.total_seconds())
            except Timeout:
                for rank in self._team.absent():
                    self._team.expel(rank)

    def _shrink(self) -> None:
        survivors = self._wait(self._team.ishrink())
        for peer in set(self._team.peers) - set(survivors.peers):
            with contextlib.suppress(Error):  # one from outside the job may be forgotten already
                self._context.remove_peer(peer)
        self._replace_team(survivors)

    def _replace_team(self, team: Team) -> None:
        self._team.close()
        self._team = team

    def _regroup(self) -> None:
        while True:
            try:
                self._share_state()
                self._wrap()
                return
            except (RuntimeError, Error):
                if not self._has_failed():
                    raise
            self._shrink()

    def _share_state(self) -> None:
        team = self._team
        places = self._wait(
            team.iallgather(array("q", [self.step, self.epoch]), array("q", [0, 0] * team.size))
        )
        steps, self.epoch = places[0::2], max(places[1::2]) + 1
        if max(steps) == _NEWCOMER:
            raise Expelled("every rank that had the model is lost")
        if min(steps) == max(steps):
            return
        root = steps.index(max(steps))
        parts = [part for part in (self._module, self._optimizer, self._scheduler) if part is not None]
        saved = io.BytesIO()
        if team.rank == root:
            torch.save([part.state_dict() for part in parts], saved)
        (length,) = self._wait(team.ibroadcast(array("q", [saved.tell()]), root))
        data = self._wait(
            team.ibroadcast(saved.getbuffer() if team.rank == root else bytearray(length), root)
        )
        if self.step < max(steps):
            for part, state in zip(parts, torch.load(io.BytesIO(data), weights_only=True), strict=True):
                part.load_state_dict(state)
            self.step = max(steps)

    def _wrap(self) -> None:
        if old := self.__dict__.pop("model", None):
            old._remove_autograd_hooks()
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group(
            "railhead",
            store=dist.HashStore(),
            rank=self._team.rank,
            world_size=self._team.size,
            timeout=self._timeout,
            pg_options=Members(self._context, self._team, self.epoch),
        )
        self.model = DistributedDataParallel(self._module, **self._ddp_options)
