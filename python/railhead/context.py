"""A process's place in a job, and all that it can do there."""

import atexit
import contextlib
import functools
import os
import pickle
import sys
import time
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias, TypeVar

from . import _core, _log
from ._core import Request, Status
from .errors import Error, Invalid
from .follower import Follower
from .region import Region
from .team import Team
from .values import Buffer, Counters, Event, EventKind, Op, PeerInfo, Value

B = TypeVar("B")
Settings: TypeAlias = Mapping[str, object]

_ANY_PEER = -1
_READ, _WRITE = 1, 2
_ATOMICS = {Op.SUM: 0, Op.BAND: 1, Op.BOR: 2, Op.BXOR: 3, Op.REPLACE: 4}
_COMPARE_AND_SWAP = 5
_MILLISECONDS_MAX = 2**31 - 1
_EXIT_TIMEOUT = 5.0


class Group(NamedTuple):
    """Lets processes that can already communicate form the job, in place of a launcher.

    `allgather` takes this process's bytes and returns those of every rank, in order. They hold no secret.
    """

    rank: int
    size: int
    allgather: Callable[[bytes], Iterable[bytes]]


class Context(_core.Context):
    """This process's connection to its job. railhead.join() makes one, and any thread may use it.

    A peer is a number. Within the job it is the rank, and processes outside the job get higher numbers.
    """

    rank: int
    size: int

    name: str
    """Such as train.3."""

    uri: str
    """What another process passes to add_peer() to reach this one."""

    def __init__(
        self, settings: Settings | None, file: str | os.PathLike[str] | None, group: Group | None, job: bool
    ) -> None:
        texts = {"log.level": _log.wanted_level(), **(settings or {})}
        arguments: tuple[object, ...] = ()
        if group is not None:
            arguments = group.rank, group.size, lambda own: b"".join(group.allgather(own))
        self._log = _log.LogReader()
        try:
            self.rank, self.size, self.name, self.uri = self._open(
                tuple(_setting(*item) for item in texts.items() if item[1] is not None),
                None if file is None else os.fspath(file),
                0 if job else _core.RH_NO_JOB,
                self._log.writing.fileno(),
                *arguments,
            )
        except BaseException:
            self._log.close()
            raise
        _open_contexts.add(self)

    def __repr__(self) -> str:
        return f"<railhead.Context {self.name}{', closed' if self.closed else ''}>"

    @property
    def local_rank(self) -> int:
        """This rank's index among the job's ranks on its host, or -1 in an open job."""
        return self._local_place()[0]

    @property
    def local_size(self) -> int:
        """The number of the job's ranks on this host, or -1 in an open job."""
        return self._local_place()[1]

    # ---- Messages. The base class has send(), recv() and recv_into(). ----

    def probe(
        self,
        peer: int | None = None,
        tag: int | None = None,
        *,
        mask: int | None = None,
        timeout: float | None = None,
    ) -> Status:
        """Wait for a message, and describe it without receiving it."""
        return self.iprobe(peer, tag, mask=mask)._finish(timeout)

    def iprobe(
        self, peer: int | None = None, tag: int | None = None, *, mask: int | None = None
    ) -> Request[Status]:
        """Start probe()."""
        return self._probe(peer, tag, mask)

    def send_pyobj(self, value: Any, peer: int, tag: int = 0, *, timeout: float | None = None) -> None:
        """Send any object, by pickle."""
        self.isend_pyobj(value, peer, tag)._finish(timeout)

    def isend_pyobj(self, value: Any, peer: int, tag: int = 0) -> Request[None]:
        """Start send_pyobj()."""
        return self.isend(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), peer, tag)

    def recv_pyobj(
        self, peer: int | None = None, tag: int | None = None, *, timeout: float | None = None
    ) -> Any:
        """Receive a message and unpickle it, which lets its sender run code here."""
        return self.irecv_pyobj(peer, tag)._finish(timeout)

    def irecv_pyobj(self, peer: int | None = None, tag: int | None = None) -> Request[Any]:
        """Start recv_pyobj()."""
        return self.irecv(peer, tag)._then(pickle.loads)

    def flush(self, peer: int | None = None, *, timeout: float | None = None) -> None:
        """Wait until the peer, or every peer, has all that was sent or put so far.

        It also raises the first failure of any request that was dropped without a wait.
        """
        self.iflush(peer)._finish(timeout)

    def iflush(self, peer: int | None = None) -> Request[None]:
        """Start flush()."""
        return self._flush() if peer is None else self._flush(peer)

    # ---- Regions ----

    def expose(self, memory: Buffer, *, writable: bool = True) -> Region:
        """Open a contiguous buffer or tensor to peers, who need no call here to read or write it."""
        return Region(self, *self._expose(memory, _READ | _WRITE if writable else _READ))

    def allocate(self, length: int, *, writable: bool = True) -> Region:
        """Make a region of `length` zero bytes, which peers on this host reach at the speed of memory."""
        handle, key, mapping = self._allocate(length, _READ | _WRITE if writable else _READ)
        return Region(self, handle, key, memoryview(mapping))

    def put(
        self,
        data: Buffer,
        peer: int,
        key: bytes,
        offset: int = 0,
        *,
        notify: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Write to a peer's region, at an offset in bytes. It returns once the bytes are there.

        With `notify`, the peer then gets an empty message with that tag.
        """
        self.iput(data, peer, key, offset, notify=notify)._finish(timeout)

    def iput(
        self, data: Buffer, peer: int, key: bytes, offset: int = 0, *, notify: int | None = None
    ) -> Request[None]:
        """Start put()."""
        return self._put(data, peer, key, offset, notify)

    def get(
        self,
        buffer: B,
        peer: int,
        key: bytes,
        offset: int = 0,
        *,
        notify: int | None = None,
        timeout: float | None = None,
    ) -> B:
        """Fill a buffer from a peer's region, and return the buffer. `notify` is as for put()."""
        return self.iget(buffer, peer, key, offset, notify=notify)._finish(timeout)

    def iget(
        self, buffer: B, peer: int, key: bytes, offset: int = 0, *, notify: int | None = None
    ) -> Request[B]:
        """Start get()."""
        return self._get(buffer, peer, key, offset, notify)._then(lambda _: buffer)

    def fetch_and_op(
        self,
        operand: int,
        peer: int,
        key: bytes,
        offset: int = 0,
        op: Op = Op.SUM,
        *,
        width: int = 8,
        timeout: float | None = None,
    ) -> int:
        """Change an aligned word of 4 or 8 bytes in a peer's region, and return its old value, unsigned.

        `op` is SUM, BAND, BOR, BXOR or REPLACE. Sums wrap around, so a negative operand subtracts.
        """
        return self.ifetch_and_op(operand, peer, key, offset, op, width=width)._finish(timeout)

    def ifetch_and_op(
        self, operand: int, peer: int, key: bytes, offset: int = 0, op: Op = Op.SUM, *, width: int = 8
    ) -> Request[int]:
        """Start fetch_and_op()."""
        if op not in _ATOMICS:
            raise Invalid(f"there is no atomic {op!r}")
        return self._atomic(_ATOMICS[op], width, _word(operand, width), 0, peer, key, offset)

    def compare_and_swap(
        self,
        expected: int,
        value: int,
        peer: int,
        key: bytes,
        offset: int = 0,
        *,
        width: int = 8,
        timeout: float | None = None,
    ) -> int:
        """Store `value` in a word of a peer's region if it is `expected`, and return its old value."""
        return self.icompare_and_swap(expected, value, peer, key, offset, width=width)._finish(timeout)

    def icompare_and_swap(
        self, expected: int, value: int, peer: int, key: bytes, offset: int = 0, *, width: int = 8
    ) -> Request[int]:
        """Start compare_and_swap()."""
        words = _word(value, width), _word(expected, width)
        return self._atomic(_COMPARE_AND_SWAP, width, *words, peer, key, offset)

    # ---- Teams ----

    @functools.cached_property
    def team(self) -> Team:
        """The team of all the job's ranks, which is called "job"."""
        return Team(self, self.rank, self._team_of_job())

    def create_team(self, name: str, peers: Sequence[int]) -> Team:
        """Make a team at once. Each of the peers, this one included, makes the same call."""
        return Team(self, self.rank, self._create_team(name, array("q", peers)))

    def join_team(self, member: int, name: str = "job", *, timeout: float | None = None) -> Team:
        """Ask a peer for a place in its team, and wait until the members call Team.admit()."""
        return self.ijoin_team(member, name)._finish(timeout)

    def ijoin_team(self, member: int, name: str = "job") -> Request[Team]:
        """Start join_team()."""
        return self._join_team(member, name)._then(lambda made: Team(self, self.rank, made[0]))

    # ---- Published values ----

    def publish(
        self, name: str, value: Buffer, *, if_version: int | None = None, timeout: float | None = None
    ) -> int:
        """Publish up to 64 KiB under a name, for peers and for the server if one is set. Return its version.

        With `if_version`, it raises Conflict unless the server's value has that version, where 0 means
        that there is no value. A timeout does not take the change back.
        """
        return self.ipublish(name, value, if_version=if_version)._finish(timeout)

    def ipublish(self, name: str, value: Buffer, *, if_version: int | None = None) -> Request[int]:
        """Start publish()."""
        return self._publish(_name(name), value, if_version)

    def withdraw(self, name: str, *, if_version: int | None = None, timeout: float | None = None) -> None:
        """Withdraw a value, or raise NotFound. `if_version` is as for publish()."""
        self.iwithdraw(name, if_version=if_version)._finish(timeout)

    def iwithdraw(self, name: str, *, if_version: int | None = None) -> Request[None]:
        """Start withdraw()."""
        return self._withdraw(_name(name), if_version)

    def lookup(self, name: str, peer: int | None = None, *, timeout: float | None = None) -> bytes:
        """Wait for a value that the peer publishes. With no peer, ask the server."""
        return self.ilookup(name, peer)._finish(timeout)

    def ilookup(self, name: str, peer: int | None = None) -> Request[bytes]:
        """Start lookup()."""
        return self._look_up(_ANY_PEER if peer is None else peer, _name(name))._then(lambda found: found[0])

    def watch(
        self, name: str, peer: int | None = None, seen: int = 0, *, timeout: float | None = None
    ) -> Value:
        """Wait until a value's version differs from `seen`. It raises NotFound for a withdrawal."""
        return self.iwatch(name, peer, seen)._finish(timeout)

    def iwatch(self, name: str, peer: int | None = None, seen: int = 0) -> Request[Value]:
        """Start watch()."""
        return self._look_up(_ANY_PEER if peer is None else peer, _name(name), seen)._then(Value._make)

    def list_values(self, prefix: str = "", *, timeout: float | None = None) -> dict[str, Value]:
        """Return the server's values whose names begin with the prefix, as they all were at one moment."""
        return self.ilist_values(prefix)._finish(timeout)

    def ilist_values(self, prefix: str = "") -> Request[dict[str, Value]]:
        """Start list_values()."""
        return self._list_values(_name(prefix))._then(
            lambda listing: {name: Value(data, version) for name, data, version in listing[0]}
        )

    def follow(self, prefix: str = "") -> Follower:
        """Begin to follow the server's values whose names begin with the prefix."""
        return Follower(self, self._create_follower(_name(prefix)))

    def fence(self, *, timeout: float | None = None) -> None:
        """Wait until every rank has called it or is gone. Lookups then see all that was published before.

        The first fence that misses a rank raises PeerGone. After a timeout or a cancellation, the next call
        goes on waiting for the same fence.
        """
        self.ifence()._finish(timeout)

    def ifence(self) -> Request[None]:
        """Start fence()."""
        return self._fence()

    def fence_lost(self) -> list[int]:
        """Return the ranks that the latest fence ended without."""
        return self._fence_lost()

    # ---- Peers ----

    def add_peer(self, uri: str, *, timeout: float | None = None) -> int:
        """Connect to a process with the same job key, by its URI, host:port or name. Return its number."""
        return self.iadd_peer(uri)._finish(timeout)

    def iadd_peer(self, uri: str) -> Request[int]:
        """Start add_peer()."""
        return self._add_peer(uri)

    def check_peer(self, peer: int) -> None:
        """Raise PeerGone, with the diagnosis, if operations with the peer can no longer start."""
        self._check_peer(peer)

    def remove_peer(self, peer: int) -> None:
        """Give up on a peer, and drop its unreceived messages. Flushes then stop reporting its loss."""
        self._remove_peer(peer)

    def peer(self, peer: int) -> PeerInfo:
        """Describe one peer."""
        return PeerInfo._make(self._list_peers(peer)[0])

    def peers(self) -> list[PeerInfo]:
        """Describe every rank, and then the processes outside the job that have not ended."""
        return [PeerInfo._make(fields) for fields in self._list_peers()]

    def counters(self, peer: int | None = None) -> Counters:
        """Return the counters of one peer, or their sums."""
        return Counters._make(array("Q", self._counters() if peer is None else self._counters(peer)))

    def next_event(self, *, timeout: float | None = None) -> Event:
        """Wait for a change in a peer or in the paths to it, and return the oldest."""
        return self.inext_event()._finish(timeout)

    def inext_event(self) -> Request[Event]:
        """Start next_event()."""
        return self._next_event()._then(lambda fields: Event(EventKind(fields[0]), *fields[1:]))

    # ---- Leaving ----

    def abort(self, message: str, status: int = 1) -> NoReturn:
        """End this process at once, and the job with it. Other ranks get PeerAborted from their calls."""
        _log.logger.error("%s: aborting the job with status %d: %s", self.name, status, message)
        sys.stdout.flush()
        sys.stderr.flush()
        self._abort(status, message)

    def close(self, timeout: float = 30.0) -> None:
        """Deliver what was sent, and leave the job. It raises if something could not be delivered.

        The context is closed whatever happens. Unfinished requests end with Cancelled.
        """
        if self.closed:
            return
        deadline = time.monotonic() + timeout
        try:
            self.flush(timeout=timeout)
        except KeyboardInterrupt:
            deadline = 0
            raise
        finally:
            self._leave(deadline - time.monotonic())

    def _leave(self, timeout: float) -> None:
        try:
            _open_contexts.remove(self)
        except KeyError:
            return  # another thread is closing it
        try:
            self._finalize(round(min(max(timeout, 0) * 1000, _MILLISECONDS_MAX)))
        finally:
            self._log.close()

    def _close_unasked(self, timeout: float) -> None:
        """For a close whose failure has nobody to be raised to, or would hide another."""
        try:
            self.close(timeout)
        except Error as error:
            _log.logger.warning("%s", error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._close_unasked(0 if issubclass(kind, KeyboardInterrupt) else _EXIT_TIMEOUT)

    async def aclose(self) -> None:
        """close() as a coroutine."""
        import asyncio

        await asyncio.to_thread(self.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, kind)


def join(
    settings: Settings | None = None,
    *,
    file: str | os.PathLike[str] | None = None,
    group: Group | None = None,
    job: bool = True,
) -> Context:
    """Find the job that a launcher or the settings describe, and wait until all its ranks have joined.

    `settings`, such as {"timeouts.peer": "10s"}, override the environment, which overrides the YAML `file`.
    With `job=False` the process takes no place in any job, and reaches others with add_peer().
    """
    context = Context(settings, file, group, job)
    try:
        context._join()._finish(None)
    except BaseException:
        _discard(context)
        raise
    return context


async def ijoin(
    settings: Settings | None = None,
    *,
    file: str | os.PathLike[str] | None = None,
    group: Group | None = None,
    job: bool = True,
) -> Context:
    """join() as a coroutine."""
    import asyncio

    def discard(opened: asyncio.Future[Context]) -> None:
        if not opened.cancelled() and not opened.exception():
            _discard(opened.result())

    opening = asyncio.ensure_future(asyncio.to_thread(Context, settings, file, group, job))
    try:
        context = await asyncio.shield(opening)
        await context._join()
    except BaseException:
        opening.add_done_callback(discard)
        raise
    return context


def _discard(context: Context) -> None:
    with contextlib.suppress(Error):  # it would only repeat why the join failed
        context._leave(0)


def _setting(name: str, value: object) -> bytes:
    if isinstance(value, (list, tuple)):
        value = ",".join(map(str, value)) or "[]"
    return os.fsencode(f"{name}={value}")


def _name(name: str) -> bytes:
    """A listing gives bytes that are not UTF-8 as surrogates, and this turns them back."""
    return str.encode(name, "utf-8", "surrogateescape")


def _word(number: int, width: int) -> int:
    if width not in (4, 8) or not -(1 << 8 * width - 1) <= number < 1 << 8 * width:
        raise Invalid(f"{number} is not a word of {width} bytes, and a word has 4 or 8")
    return int(number) & (1 << 8 * width) - 1


_open_contexts: set[Context] = set()


@atexit.register
def _close_all() -> None:
    """The library must be done with Python's memory before the interpreter frees it."""
    for context in list(_open_contexts):
        context._close_unasked(_EXIT_TIMEOUT)
