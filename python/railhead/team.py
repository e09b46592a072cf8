"""Teams and their collectives."""

import pickle
from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self, TypeAlias, TypeVar

from . import _core
from ._core import Request
from .errors import Invalid
from .values import Buffer, Op

B = TypeVar("B")
Counts: TypeAlias = Sequence[int] | None
Description: TypeAlias = tuple[int, tuple[int, ...]]

# These are in the order of the kinds in python/core/collectives.c.
_BARRIER, _BROADCAST, _REDUCE, _ALLREDUCE = range(4)
_GATHER, _ALLGATHER, _SCATTER, _REDUCE_SCATTER, _ALLTOALL = range(4, 9)


class Team:
    """An ordered set of processes, its members, that run collectives together.

    Every member starts the same collectives in the same order. Each returns the object that holds its result.
    Where a buffer has a block for each member, the blocks lie in the order of the ranks. They are equal,
    unless `counts` gives the number of items in each.

    When a member is lost, collectives raise Revoked, and may have succeeded on other members. With `uniform`,
    a collective succeeds on all survivors or on none, and a failure leaves its input whole.
    """

    rank: int
    """This process's place in the team."""

    size: int
    """The number of members."""

    peers: tuple[int, ...]
    """The peer number of each member."""

    completed: int
    """For a team from shrink(), the number of the last collective that all survivors completed. Else 0."""

    def __init__(
        self, context: _core.Context, own: int, description: Description, completed: int = 0
    ) -> None:
        self._context = context
        self._handle, self.peers = description
        self.rank = self.peers.index(own)
        self.size = len(self.peers)
        self.completed = completed

    def __repr__(self) -> str:
        return f"<railhead.Team: rank {self.rank} of {self.size}>"

    # ---- Collectives ----

    def barrier(self, *, uniform: bool = False, timeout: float | None = None) -> None:
        """Wait until all members have called this."""
        self.ibarrier(uniform=uniform)._finish(timeout)

    def ibarrier(self, *, uniform: bool = False) -> Request[None]:
        """Start barrier()."""
        return self._context._collective(self._handle, _BARRIER, None, None, 0, 0, uniform)

    def broadcast(
        self, buffer: B, root: int = 0, *, uniform: bool = False, timeout: float | None = None
    ) -> B:
        """Copy the root's buffer into every other member's."""
        return self.ibroadcast(buffer, root, uniform=uniform)._finish(timeout)

    def ibroadcast(self, buffer: B, root: int = 0, *, uniform: bool = False) -> Request[B]:
        """Start broadcast()."""
        return self._context._collective(self._handle, _BROADCAST, buffer, buffer, 0, root, uniform)

    def allreduce(
        self,
        data: Buffer,
        out: Buffer = None,
        op: Op = Op.SUM,
        *,
        uniform: bool = False,
        timeout: float | None = None,
    ) -> Buffer:
        """Combine the members' data item by item, into `out` or else in place.

        For a given size of team, the result has the same bits on every member and in every run.
        """
        return self.iallreduce(data, out, op, uniform=uniform)._finish(timeout)

    def iallreduce(
        self, data: Buffer, out: Buffer = None, op: Op = Op.SUM, *, uniform: bool = False
    ) -> Request[Buffer]:
        """Start allreduce()."""
        out = data if out is None else out
        return self._context._collective(self._handle, _ALLREDUCE, data, out, op, 0, uniform)

    def reduce(
        self,
        data: Buffer,
        out: Buffer = None,
        op: Op = Op.SUM,
        root: int = 0,
        *,
        uniform: bool = False,
        timeout: float | None = None,
    ) -> Buffer:
        """Like allreduce(), but only the root gets the result."""
        return self.ireduce(data, out, op, root, uniform=uniform)._finish(timeout)

    def ireduce(
        self, data: Buffer, out: Buffer = None, op: Op = Op.SUM, root: int = 0, *, uniform: bool = False
    ) -> Request[Buffer]:
        """Start reduce()."""
        out = data if out is None else out
        return self._context._collective(self._handle, _REDUCE, data, out, op, root, uniform)

    def allgather(
        self,
        data: Buffer,
        out: B,
        *,
        counts: Counts = None,
        uniform: bool = False,
        timeout: float | None = None,
    ) -> B:
        """Collect every member's data in `out`, a block for each."""
        return self.iallgather(data, out, counts=counts, uniform=uniform)._finish(timeout)

    def iallgather(self, data: Buffer, out: B, *, counts: Counts = None, uniform: bool = False) -> Request[B]:
        """Start allgather()."""
        return self._context._collective(self._handle, _ALLGATHER, data, out, 0, 0, uniform, None, counts)

    def gather(
        self,
        data: Buffer,
        out: Buffer = None,
        root: int = 0,
        *,
        counts: Counts = None,
        uniform: bool = False,
        timeout: float | None = None,
    ) -> Buffer:
        """Like allgather(), but only the root has `out`. If it gives `counts`, the others give any list."""
        return self.igather(data, out, root, counts=counts, uniform=uniform)._finish(timeout)

    def igather(
        self, data: Buffer, out: Buffer = None, root: int = 0, *, counts: Counts = None, uniform: bool = False
    ) -> Request[Buffer]:
        """Start gather()."""
        return self._context._collective(self._handle, _GATHER, data, out, 0, root, uniform, None, counts)

    def scatter(
        self,
        data: Buffer,
        out: B,
        root: int = 0,
        *,
        counts: Counts = None,
        uniform: bool = False,
        timeout: float | None = None,
    ) -> B:
        """Hand out the blocks of the root's data. If the root gives `counts`, the others give any list."""
        return self.iscatter(data, out, root, counts=counts, uniform=uniform)._finish(timeout)

    def iscatter(
        self, data: Buffer, out: B, root: int = 0, *, counts: Counts = None, uniform: bool = False
    ) -> Request[B]:
        """Start scatter()."""
        return self._context._collective(self._handle, _SCATTER, data, out, 0, root, uniform, counts)

    def reduce_scatter(
        self,
        data: Buffer,
        out: B,
        op: Op = Op.SUM,
        *,
        counts: Counts = None,
        uniform: bool = False,
        timeout: float | None = None,
    ) -> B:
        """Combine the members' data, and give each member its block of the result."""
        return self.ireduce_scatter(data, out, op, counts=counts, uniform=uniform)._finish(timeout)

    def ireduce_scatter(
        self, data: Buffer, out: B, op: Op = Op.SUM, *, counts: Counts = None, uniform: bool = False
    ) -> Request[B]:
        """Start reduce_scatter()."""
        return self._context._collective(self._handle, _REDUCE_SCATTER, data, out, op, 0, uniform, counts)

    def alltoall(
        self,
        data: Buffer,
        out: Buffer = None,
        *,
        counts: Counts = None,
        out_counts: Counts = None,
        uniform: bool = False,
        timeout: float | None = None,
    ) -> Buffer:
        """Send block i of the data to member i, and receive into `out` or else in place."""
        request = self.ialltoall(data, out, counts=counts, out_counts=out_counts, uniform=uniform)
        return request._finish(timeout)

    def ialltoall(
        self,
        data: Buffer,
        out: Buffer = None,
        *,
        counts: Counts = None,
        out_counts: Counts = None,
        uniform: bool = False,
    ) -> Request[Buffer]:
        """Start alltoall()."""
        out = data if out is None else out
        out_counts = counts if out is data and out_counts is None else out_counts
        if (counts is None) != (out_counts is None):
            raise Invalid("give both `counts` and `out_counts`, or neither")
        return self._context._collective(
            self._handle, _ALLTOALL, data, out, 0, 0, uniform, counts, out_counts
        )

    # ---- Any object, by pickle. The members must trust each other. ----

    def broadcast_pyobj(self, value: Any = None, root: int = 0, *, timeout: float | None = None) -> Any:
        """Return the root's object."""
        data = pickle.dumps(value) if self.rank == root else b""
        (length,) = self.broadcast(array("Q", [len(data)]), root, timeout=timeout)
        return pickle.loads(self.broadcast(data or bytearray(length), root, timeout=timeout))

    async def ibroadcast_pyobj(self, value: Any = None, root: int = 0) -> Any:
        """broadcast_pyobj() as a coroutine. Start no other collective on the team until it has returned."""
        data = pickle.dumps(value) if self.rank == root else b""
        (length,) = await self.ibroadcast(array("Q", [len(data)]), root)
        return pickle.loads(await self.ibroadcast(data or bytearray(length), root))

    def allgather_pyobj(self, value: Any, *, timeout: float | None = None) -> list[Any]:
        """Return a list of every member's object."""
        data = pickle.dumps(value)
        counts = self.allgather(array("Q", [len(data)]), array("Q", [0] * self.size), timeout=timeout)
        return _load_each(
            self.allgather(data, bytearray(sum(counts)), counts=counts, timeout=timeout), counts
        )

    async def iallgather_pyobj(self, value: Any) -> list[Any]:
        """allgather_pyobj() as a coroutine. Start no other collective on the team until it has returned."""
        data = pickle.dumps(value)
        counts = await self.iallgather(array("Q", [len(data)]), array("Q", [0] * self.size))
        return _load_each(await self.iallgather(data, bytearray(sum(counts)), counts=counts), counts)

    # ---- Other teams. This one stays open. ----

    def _derive(self, description: Description, completed: int = 0) -> "Team":
        return Team(self._context, self.peers[self.rank], description, completed)

    def _derive_any(self, made: tuple[Description | None, int]) -> "Team | None":
        return made[0] and self._derive(made[0])

    def split(self, color: int | None, key: int = 0, *, timeout: float | None = None) -> "Team | None":
        """Make a team of the members with the same color, ordered by key and then by rank.

        All members call it. One whose color is None or negative gets None.
        """
        return self.isplit(color, key)._finish(timeout)

    def isplit(self, color: int | None, key: int = 0) -> Request["Team | None"]:
        """Start split()."""
        request = self._context._split(self._handle, -1 if color is None else color, key)
        return request._then(self._derive_any)

    def shrink(self, *, timeout: float | None = None) -> "Team":
        """Give every survivor the same new team, in the old order, or raise Expelled."""
        return self.ishrink()._finish(timeout)

    def ishrink(self) -> Request["Team"]:
        """Start shrink()."""
        return self._context._shrink(self._handle)._then(lambda made: self._derive(*made))

    def admit(self, *, timeout: float | None = None) -> "Team | None":
        """Make a team with one more member that has called Context.join_team(), or return None.

        All members call it, and it is uniform.
        """
        return self.iadmit()._finish(timeout)

    def iadmit(self) -> Request["Team | None"]:
        """Start admit()."""
        return self._context._admit(self._handle)._then(self._derive_any)

    # ---- Failures ----

    def check(self) -> None:
        """Raise TeamFailed if collectives can no longer succeed."""
        self._context._check_team(self._handle)

    def lost(self) -> list[int]:
        """Return the ranks of the members that are known to be lost."""
        return self._context._list_members(self._handle)

    def absent(self, timeout: float = 1.0) -> list[int]:
        """Return the ranks that hold up the oldest operation: they have not started it, or do not answer."""
        return self._context._list_members(self._handle, max(0, round(timeout * 1000)))

    def expel(self, rank: int) -> None:
        """Revoke the team, and have the survivors go on without a member that is stopped or slow."""
        self._context._expel(self._handle, rank)

    def close(self) -> None:
        """Leave the team once its operations have ended, without waiting. The job's team stays open."""
        if not self._context.closed and self._context._has_team(self._handle):
            self._context._destroy_team(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _load_each(joined: bytearray, counts: Sequence[int]) -> list[Any]:
    view = memoryview(joined)
    return [pickle.loads(view[end - count : end]) for count, end in zip(counts, accumulate(counts))]
