"""Memory that peers can read and write."""

from typing import Self

from . import _core
from .values import Buffer


class Region:
    """Memory that is open to the peers that have its key, until close() or the end of the context.

    Context.expose() and Context.allocate() make one.
    """

    key: bytes
    """Names the region in a peer's put, get or atomic. Send it or publish it."""

    memory: Buffer
    """The object that was exposed, or a memoryview of what was allocated. It stays valid after close()."""

    def __init__(self, context: _core.Context, handle: int, key: bytes, memory: Buffer) -> None:
        self._context = context
        self._handle: int | None = handle
        self.key = key
        self.memory = memory

    def close(self) -> None:
        """Refuse all further accesses, and those that are under way."""
        handle, self._handle = self._handle, None
        if handle is not None and not self._context.closed:
            self._context._destroy_region(handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
