"""Awaiting requests in asyncio."""

import asyncio
import contextlib
import os
from collections.abc import Generator, Iterator
from typing import Any, TypeVar

from . import _core

T = TypeVar("T")

_Key = tuple[asyncio.AbstractEventLoop, _core.Context]
_waiting: dict[_Key, int] = {}
_descriptors: dict[_Key, int] = {}


def _advance(context: _core.Context) -> None:
    if not context.closed:
        context._advance()


@contextlib.contextmanager
def _watching(loop: asyncio.AbstractEventLoop, context: _core.Context) -> Iterator[None]:
    """The loop watches a context's descriptor while any of its tasks waits for that context."""
    key = loop, context
    if key not in _waiting:
        _descriptors[key] = os.dup(context._descriptor())  # the context may be closed first
        loop.add_reader(_descriptors[key], _advance, context)
    _waiting[key] = _waiting.get(key, 0) + 1
    try:
        yield
    finally:
        _waiting[key] -= 1
        if not _waiting[key]:
            del _waiting[key]
            descriptor = _descriptors.pop(key)
            loop.remove_reader(descriptor)
            os.close(descriptor)


def _end_of(request: _core.Request[Any], loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
    ended: asyncio.Future[None] = loop.create_future()

    def resolve() -> None:
        if not ended.done():
            ended.set_result(None)

    def notify() -> None:
        if asyncio._get_running_loop() is loop:
            resolve()
        elif not loop.is_closed():
            loop.call_soon_threadsafe(resolve)

    request._notify(notify)
    return ended


async def until_ended(request: _core.Request[Any]) -> None:
    """Cancelling the task leaves the operation running."""
    if request.test():
        return
    loop = asyncio.get_running_loop()
    with _watching(loop, request._context):
        await _end_of(request, loop)


async def _complete(request: _core.Request[T]) -> T:
    if request.test():
        return request.wait()
    loop = asyncio.get_running_loop()
    with _watching(loop, request._context):
        try:
            await _end_of(request, loop)
        except asyncio.CancelledError:
            request.cancel()
            try:
                if not request._context.closed and not request.test():
                    await asyncio.wait([_end_of(request, loop)], timeout=request._grace)
            finally:
                request._abandon()
                _advance(request._context)  # another task may want the message that this one has given back
            raise
    return request.wait()


def complete(request: _core.Request[T]) -> Generator[Any, None, T]:
    """Request.__await__(). Cancelling the task cancels the operation."""
    return _complete(request).__await__()
