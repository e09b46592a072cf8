"""torch.distributed's operations, on a team."""

import atexit
import contextlib
import re
import time
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import Backend, Work
from torch.distributed import DistBackendError, ReduceOp

from .._core import Request, Status
from ..context import Context, _close_all
from ..errors import Error, Timeout
from ..team import Team
from ..values import Op
from .tensors import counts_of, reading, reading_all, reading_apart, writing, writing_all
from .work import Completer, RailheadWork, Step, WaitTimeout, forward_queries

_REDUCTIONS = {
    ReduceOp.SUM: Op.SUM,
    ReduceOp.PRODUCT: Op.PROD,
    ReduceOp.MIN: Op.MIN,
    ReduceOp.MAX: Op.MAX,
    ReduceOp.AVG: Op.AVG,
    ReduceOp.BAND: Op.BAND,
    ReduceOp.BOR: Op.BOR,
    ReduceOp.BXOR: Op.BXOR,
}
_RANKS_NAMED = 8
_CLOSE_TIMEOUT, _EXIT_TIMEOUT, _CHECK_INTERVAL = 30.0, 5.0, 0.5


def _reduction(options: Any) -> Op:
    kind = options.reduceOp.op
    if kind not in _REDUCTIONS:
        raise DistBackendError(f"railhead has no reduction {kind.name}")
    return _REDUCTIONS[kind]


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise ValueError(f"railhead takes one tensor from each rank, not {len(items)}")
    return items[0]


class RailheadBackend(Backend):
    """One process group. `group._get_backend(torch.device("cpu"))` gives it, for its context and its team."""

    def __init__(self, context: Context, team: Team, timeout: timedelta, tag_prefix: int) -> None:
        super().__init__(team.rank, team.size)
        self.context = context
        self.team = team
        self.owns_team = self.owns_context = self.is_shut_down = False
        self._options = Backend.Options("railhead", timeout)
        self._seconds = timeout.total_seconds()
        self._tag_prefix = tag_prefix << 32
        self.elastic_team: Team | None = None
        """Under ElasticDDP, a wait ends once this team has failed: the awaited rank may have given up."""
        self._completer = Completer()
        self._last_collective: Request[Any] | None = None
        _backends.add(self)
        forward_queries()

    def getBackendName(self) -> str:
        return "railhead"

    @property
    def options(self) -> Backend.Options:
        return self._options

    @property
    def supports_coalescing(self) -> bool:
        return False

    @property
    def supports_splitting(self) -> bool:
        return False

    @property
    def supports_shrinking(self) -> bool:
        return False

    @property
    def supports_reconfigure(self) -> bool:
        return False

    @property
    def supports_time_estimate(self) -> bool:
        return False

    @property
    def supports_window(self) -> bool:
        return False

    def set_timeout(self, timeout: timedelta) -> None:
        self._options._timeout = timeout
        self._seconds = timeout.total_seconds()

    _set_default_timeout = set_timeout

    # ---- Waiting ----

    def _name(self, ranks: Sequence[int]) -> str:
        peers = [self.context.peer(self.team.peers[rank]) for rank in ranks[:_RANKS_NAMED]]
        names = [
            f"rank {rank} ({peer.name} on {peer.host or 'an unknown host'})"
            for rank, peer in zip(ranks, peers)
        ]
        return ", ".join(names) + (f" and {len(ranks) - len(names)} more" if len(ranks) > len(names) else "")

    def _explain(self, error: Error, seconds: float = 1.0) -> str:
        try:
            absent = self.team.absent(min(seconds, 1.0)) if isinstance(error, Timeout) else []
            ranks, verb = (absent, "still waits for") if absent else (self.team.lost(), "has lost")
            culprits = f"rank {self.team.rank} {verb} {self._name(ranks)}: " if ranks else ""
        except Error:  # the group has been destroyed, or the peer forgotten
            culprits = ""
        return f"railhead: {culprits}{error}"

    def _wait_in_slices(self, request: Request[Any], seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while self.elastic_team and deadline - time.monotonic() > _CHECK_INTERVAL:
            with contextlib.suppress(Timeout):
                return request.wait(_CHECK_INTERVAL)
            self.elastic_team.check()
        return request.wait(max(deadline - time.monotonic(), 0.001))

    def _wait(
        self, request: Request[Any], limit: float = 0, since: float = 0, *, gives_up: bool = True
    ) -> Any:
        """Giving up cancels the operation, which for a collective tells the other ranks at once."""
        limit = limit if limit > 0 else self._seconds
        try:
            if not self.elastic_team and not since:
                return request.wait(limit)
            return self._wait_in_slices(request, limit - (since and time.monotonic() - since))
        except Timeout as error:
            message = re.sub(r"after \S+ s", f"after {limit:g} s", self._explain(error, limit), count=1)
            if request.test():
                return self._wait(request)
            if not gives_up:
                raise WaitTimeout(message) from error
            cause: Error = error
        except Error as error:
            message, cause = self._explain(error), error
        request.cancel()
        request._abandon()
        raise DistBackendError(message) from cause

    def _run(self, options: Any, outputs: Sequence[Tensor], *steps: Step) -> Work | None:
        """PyTorch needs no work for a call that is not asynchronous."""
        limit = options.timeout.total_seconds()
        if options.asyncOp:
            self._last_collective = steps[-1][0] if steps else self._last_collective
            return self._work(steps, outputs, limit if limit > 0 else self._seconds)
        for request, rest in steps:
            value = self._wait(request, limit)
            if rest:
                rest(value)
        return None

    def _work(self, steps: Sequence[Step], outputs: Sequence[Tensor], limit: float = 0) -> RailheadWork:
        """A collective has a limit, which counts from now. A send or a receive counts from each wait."""
        began = time.monotonic() if limit else 0

        def wait(request: Request[Any], seconds: float | None) -> Any:
            return (
                self._wait(request, seconds, gives_up=False) if seconds else self._wait(request, limit, began)
            )

        return RailheadWork(
            steps, list(outputs), wait, lambda task: self._completer.submit(task, limit > 0), began + limit
        )

    # ---- Collectives on one tensor from each rank ----

    def _allreduce(self, tensor: Tensor, op: Op) -> Step:
        memory, copy_back = writing(tensor)
        return self.team.iallreduce(memory, memory, op), copy_back

    def allreduce(self, tensors: list[Tensor], options: Any) -> Work | None:
        tensor = _only(tensors)
        if tensor.is_sparse:
            return self._allreduce_sparse(tensor, options)
        return self._run(options, tensors, self._allreduce(tensor, _reduction(options)))

    allreduce_sparse = allreduce

    def allreduce_coalesced(self, tensors: list[Tensor], options: Any) -> Work | None:
        return self._run(
            options, tensors, *[self._allreduce(tensor, _reduction(options)) for tensor in tensors]
        )

    def _allreduce_sparse(self, tensor: Tensor, options: Any) -> Work | None:
        """It waits for the numbers of entries, since the collectives of a team must start in order."""
        if _reduction(options) != Op.SUM:
            raise DistBackendError("railhead can only sum sparse tensors")
        own = tensor.detach().coalesce()
        entries = torch.empty(self.team.size, dtype=torch.int64, device="cpu")
        self._wait(self.team.iallgather(reading(entries.new_tensor([own._nnz()])), reading(entries)))
        counts, steps, gathered = entries.tolist(), [], []
        for part in own.indices().t(), own.values():
            gathered.append(part.new_empty(sum(counts), *part.shape[1:]))
            each = part.shape[1:].numel()
            steps.append(
                self.team.iallgather(reading(part), reading(gathered[-1]), counts=[n * each for n in counts])
            )

        def add_up(_: object) -> None:
            with torch.no_grad():
                tensor.copy_(
                    torch.sparse_coo_tensor(
                        gathered[0].t(), gathered[1], own.shape, check_invariants=True
                    ).coalesce()
                )

        return self._run(options, [tensor], (steps[0], None), (steps[1], add_up))

    def reduce(self, tensors: list[Tensor], options: Any) -> Work | None:
        memory, copy_back = writing(_only(tensors))
        request = self.team.ireduce(memory, memory, _reduction(options), options.rootRank)
        return self._run(
            options, tensors, (request, copy_back if options.rootRank == self.team.rank else None)
        )

    def broadcast(self, tensors: list[Tensor], options: Any) -> Work | None:
        memory, copy_back = writing(_only(tensors))
        request = self.team.ibroadcast(memory, options.rootRank)
        return self._run(
            options, tensors, (request, None if options.rootRank == self.team.rank else copy_back)
        )

    def barrier(self, options: Any) -> Work | None:
        return self._run(options, [], (self.team.ibarrier(), None))

    def monitored_barrier(self, options: Any, wait_all_ranks: bool = False) -> None:
        self._wait(self.team.ibarrier(), options.timeout.total_seconds())

    # ---- Collectives on a tensor with a block for each rank ----

    def _allgather_single(self, output: Tensor, own: Tensor) -> Step:
        memory, copy_back = writing(output)
        return self.team.iallgather(reading_apart(own, output, self.team), memory), copy_back

    def all_gather_single(self, output: Tensor, own: Tensor, options: Any) -> Work | None:
        return self._run(options, [output], self._allgather_single(output, own))

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], options: Any
    ) -> Work | None:
        return self._run(
            options, outputs, *[self._allgather_single(*pair) for pair in zip(outputs, inputs, strict=True)]
        )

    def _reduce_scatter_single(self, output: Tensor, whole: Tensor, op: Op) -> Step:
        memory, copy_back = writing(output)
        return self.team.ireduce_scatter(reading_apart(whole, output, self.team), memory, op), copy_back

    def reduce_scatter_single(self, output: Tensor, whole: Tensor, options: Any) -> Work | None:
        return self._run(options, [output], self._reduce_scatter_single(output, whole, _reduction(options)))

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], options: Any
    ) -> Work | None:
        op = _reduction(options)
        return self._run(
            options,
            outputs,
            *[self._reduce_scatter_single(*pair, op) for pair in zip(outputs, inputs, strict=True)],
        )

    def _row_counts(self, tensor: Tensor, rows: list[int]) -> list[int]:
        if not rows and len(tensor) % self.team.size:
            raise ValueError(f"{len(tensor)} rows do not divide equally among {self.team.size} ranks")
        return [
            count * tensor.shape[1:].numel()
            for count in rows or [len(tensor) // self.team.size] * self.team.size
        ]

    def all_to_all_single(
        self, output: Tensor, data: Tensor, output_rows: list[int], rows: list[int], options: Any
    ) -> Work | None:
        """Blocks always count as uneven, since only some of the ranks may have given their sizes."""
        memory, copy_back = writing(output)
        request = self.team.ialltoall(
            reading_apart(data, output, None),
            memory,
            counts=self._row_counts(data, rows),
            out_counts=self._row_counts(output, output_rows),
        )
        return self._run(options, [output], (request, copy_back))

    # ---- Collectives on a list with a tensor for each rank ----

    def _allgather(self, outputs: Sequence[Tensor], own: Tensor) -> Step:
        memory, copy_back = writing_all(outputs)
        return self.team.iallgather(reading(own), memory, counts=counts_of(outputs)), copy_back

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any) -> Work | None:
        return self._run(options, _only(outputs), self._allgather(_only(outputs), _only(inputs)))

    def allgather_coalesced(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any
    ) -> Work | None:
        steps = [self._allgather(*pair) for pair in zip(zip(*outputs, strict=True), inputs, strict=True)]
        return self._run(options, [tensor for of_rank in outputs for tensor in of_rank], *steps)

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], options: Any) -> Work | None:
        parts = _only(outputs) if options.rootRank == self.team.rank else []
        memory, copy_back = writing_all(parts) if parts else (None, None)
        request = self.team.igather(reading(_only(inputs)), memory, options.rootRank, counts=counts_of(parts))
        return self._run(options, parts, (request, copy_back))

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Any) -> Work | None:
        parts = _only(inputs) if options.rootRank == self.team.rank else []
        memory, copy_back = writing(_only(outputs))
        request = self.team.iscatter(
            reading_all(parts) if parts else None, memory, options.rootRank, counts=counts_of(parts)
        )
        return self._run(options, outputs, (request, copy_back))

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], options: Any) -> Work | None:
        parts = _only(inputs)
        memory, copy_back = writing(_only(outputs))
        request = self.team.ireduce_scatter(
            reading_all(parts), memory, _reduction(options), counts=counts_of(parts)
        )
        return self._run(options, outputs, (request, copy_back))

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], options: Any) -> Work | None:
        memory, copy_back = writing_all(outputs)
        request = self.team.ialltoall(
            reading_all(inputs), memory, counts=counts_of(inputs), out_counts=counts_of(outputs)
        )
        return self._run(options, outputs, (request, copy_back))

    # ---- Between two ranks ----

    def _tag(self, tag: int) -> int:
        return self._tag_prefix | tag & 0xFFFFFFFF

    def _peer(self, rank: int) -> int:
        if not 0 <= rank < self.team.size:
            raise ValueError(f"there is no rank {rank} in a group of {self.team.size}")
        return self.team.peers[rank]

    def send(self, tensors: list[Tensor], rank: int, tag: int) -> Work:
        return self._work(
            [(self.context.isend(reading(_only(tensors)), self._peer(rank), self._tag(tag)), None)], tensors
        )

    def _receive(self, tensor: Tensor, peer: int | None, tag: int) -> Work:
        memory, copy_back = writing(tensor)
        source: list[int] = []

        def check(status: Status) -> None:
            source.append(self.team.peers.index(status.peer))
            if status.length != tensor.nbytes:
                raise DistBackendError(
                    f"railhead: {self._name(source)} sent {status.length} bytes, "
                    f"and the tensor has {tensor.nbytes}"
                )
            if copy_back:
                copy_back(status)

        work = self._work([(self.context.irecv_into(memory, peer, self._tag(tag)), check)], [tensor])
        work.source = source
        return work

    def recv(self, tensors: list[Tensor], rank: int, tag: int) -> Work:
        return self._receive(_only(tensors), self._peer(rank), tag)

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> Work:
        return self._receive(_only(tensors), None, tag)

    # ---- The end ----

    def _close(self, timeout: float) -> None:
        if self.is_shut_down:
            return
        self.is_shut_down = True
        if self.owns_team:
            self.team.close()
        if self.owns_context:
            self.context._close_unasked(timeout)
        self._completer.finish_collectives()

    def _drain(self, seconds: float) -> None:
        """The other ranks may still need this one for a collective that nobody here waits for."""
        if self._last_collective:
            with contextlib.suppress(DistBackendError):
                self._wait(self._last_collective, seconds)
        self._last_collective = None

    def shutdown(self) -> None:
        self._drain(self._seconds)
        self._completer.finish_collectives()
        self._close(_CLOSE_TIMEOUT)

    def abort(self) -> None:
        """Fails the collectives that are under way, on every rank."""
        if not self.is_shut_down and not self.context.closed:
            request = self.team.ibarrier()
            request.cancel()
            request._abandon()
        self._close(0)


_backends: weakref.WeakSet[RailheadBackend] = weakref.WeakSet()


@atexit.register
def _end_threads() -> None:
    """A thread that is inside PyTorch when the interpreter ends would crash the process."""
    for backend in list(_backends):
        backend._drain(_EXIT_TIMEOUT)
    _close_all()
    for backend in list(_backends):
        backend._completer.finish_all()
