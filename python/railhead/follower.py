"""Following the server's values under a prefix."""

import threading
import time
from typing import Self, TypeAlias

from . import _core
from .errors import Closed, Error
from .values import Update, Value

_Entries: TypeAlias = list[tuple[str, bytes, int]]
_Pending: TypeAlias = _core.Request[tuple[_Entries, bool]]


class Follower:
    """A view of the server's values under a prefix. Context.follow() makes one.

    `for` and `async for` give its updates until it is closed. Each update goes to only one caller.
    """

    values: dict[str, Value]
    """The view as of the latest update. It is empty before the first."""

    def __init__(self, context: _core.Context, handle: int) -> None:
        self._context = context
        self._handle: int | None = handle
        self._pending: _Pending | None = None  # it outlives a wait, so that a timeout loses nothing
        self._lock = threading.RLock()
        self.values = {}

    @property
    def closed(self) -> bool:
        """Whether the follower or its context has been closed."""
        return self._handle is None or self._context.closed

    def next(self, *, timeout: float | None = None) -> Update:
        """Wait for an update, and apply it to `values`. A timeout loses no change."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            request = self._request()
            try:
                request.wait(timeout)
            except Error as error:
                # The operation has failed, unless this was a timeout. _take() raises its failure.
                if isinstance(error, TimeoutError) and not request.test():
                    raise
            if update := self._take(request):
                return update
            timeout = None if deadline is None else max(deadline - time.monotonic(), 0)

    async def inext(self) -> Update:
        """next() as a coroutine. Cancelling the task loses no change."""
        from ._loop import until_ended

        while True:
            request = self._request()
            await until_ended(request)
            if update := self._take(request):
                return update

    def close(self) -> None:
        """Stop following. A call that waits for an update raises Closed, and a loop ends."""
        with self._lock:
            handle, self._handle = self._handle, None
            self._pending = None
        if handle is not None and not self._context.closed:
            self._context._destroy_follower(handle)

    def _request(self) -> _Pending:
        with self._lock:
            if self._handle is None or self._context.closed:
                raise Closed("the follower is closed")
            if self._pending is None:
                self._pending = self._context._next_listing(self._handle)
            return self._pending

    def _take(self, request: _Pending) -> Update | None:
        """For a request that has ended. It gives None if the caller has to ask again."""
        with self._lock:
            if request is not self._pending or self.closed:
                return None
            self._pending = None
            entries, whole = request.wait()
            changes = self._apply(entries, whole)
            return Update(changes, whole) if changes or whole else None

    def _apply(self, entries: _Entries, whole: bool) -> list[tuple[str, Value | None]]:
        if whole:
            listed = {name for name, _, _ in entries}
            entries = [(name, b"", 0) for name in self.values if name not in listed] + entries
        changes: list[tuple[str, Value | None]] = []
        for name, data, version in entries:
            value = Value(data, version) if version else None
            if value == self.values.get(name):
                continue
            if value is None:
                del self.values[name]
            else:
                self.values[name] = value
            changes.append((name, value))
        return changes

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Update:
        try:
            return self.next()
        except Closed:
            raise StopIteration from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        try:
            return await self.inext()
        except Closed:
            raise StopAsyncIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
