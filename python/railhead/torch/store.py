"""A PyTorch store that needs no server thread and no port of its own."""

import mmap
import struct
import threading
import time
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist

from ..context import Context

_CAPACITY = 256 << 20  # only the pages in use take memory
_WORD = 8
_HEAD = struct.Struct("<BIII")  # a change, and the lengths of its key, value and expected value
_SET, _ADD, _COMPARE_SET, _APPEND, _DELETE = range(5)


def _encode(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class RegionStore(dist.Store):
    """A log of changes in a region of rank 0, which every rank replays into a dictionary of its own.

    The region's first word counts the bytes that writers have reserved. An entry begins with a word that is 0
    until the rest has been written, and then its length. So all ranks see the same changes in the same order.
    """

    timeout: timedelta

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        key = bytearray(16)
        if context.rank == 0:
            key[:] = context.expose(mmap.mmap(-1, _CAPACITY, flags=mmap.MAP_PRIVATE)).key
        self._key = bytes(context.team.broadcast(key))
        self._values: dict[str, bytes] = {}
        self._replayed = _WORD
        self._lock = threading.Lock()

    def _apply(self, entry: bytearray) -> bytes | None:
        change, key_length, value_length, expected_length = _HEAD.unpack_from(entry)
        raw_key, value, expected = struct.unpack_from(
            f"{key_length}s{value_length}s{expected_length}s", entry, _HEAD.size
        )
        key = raw_key.decode()
        old = self._values.get(key)
        if change == _DELETE:
            return self._values.pop(key, None)
        if change == _COMPARE_SET and (old or b"") != expected:
            return bytes(expected) if old is None else old
        if change == _ADD:
            value = b"%d" % (int(old or 0) + int(value))
        self._values[key] = (old or b"") + value if change == _APPEND else value
        return self._values[key]

    def _replay(self, end: int) -> bytes | None:
        """Returns the result of the last change before `end`."""
        result = None
        deadline = time.monotonic() + self.timeout.total_seconds()
        while self._replayed < end:
            length = self._context.fetch_and_op(0, 0, self._key, self._replayed)
            if length:
                result = self._apply(
                    self._context.get(bytearray(length), 0, self._key, self._replayed + _WORD)
                )
                self._replayed += _WORD + length
            elif time.monotonic() > deadline:
                raise dist.DistStoreError("a rank has stopped in the middle of a change to the store")
            else:
                time.sleep(0.001)
        return result

    def _change(self, change: int, key: str, value: bytes = b"", expected: bytes = b"") -> bytes | None:
        name = key.encode()
        entry = _HEAD.pack(change, len(name), len(value), len(expected)) + name + value + expected
        entry += bytes(-len(entry) % _WORD)
        with self._lock:
            start = _WORD + self._context.fetch_and_op(_WORD + len(entry), 0, self._key)
            if start + _WORD + len(entry) > _CAPACITY:
                raise dist.DistStoreError(
                    f"the store has taken {_CAPACITY >> 20} MiB of changes, and is full"
                )
            self._context.put(entry, 0, self._key, start + _WORD)
            self._context.fetch_and_op(len(entry), 0, self._key, start)
            return self._replay(start + _WORD + len(entry))

    def _catch_up(self) -> dict[str, bytes]:
        with self._lock:
            self._replay(_WORD + self._context.fetch_and_op(0, 0, self._key))
            return self._values

    def set(self, key: str, value: str | bytes) -> None:
        self._change(_SET, key, _encode(value))

    def append(self, key: str, value: str | bytes) -> None:
        self._change(_APPEND, key, _encode(value))

    def add(self, key: str, value: int) -> int:
        return int(self._change(_ADD, key, b"%d" % value) or 0)

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        return self._change(_COMPARE_SET, key, _encode(desired_value), _encode(expected_value)) or b""

    def delete_key(self, key: str) -> bool:
        return self._change(_DELETE, key) is not None

    def check(self, keys: Sequence[str]) -> bool:
        return self._catch_up().keys() >= {*keys}

    def num_keys(self) -> int:
        return len(self._catch_up())

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        seconds = (timeout or self.timeout).total_seconds()
        began = time.monotonic()
        while not self.check(keys):
            waited = time.monotonic() - began
            if waited > seconds:
                raise dist.DistStoreError(
                    f"after {seconds:g} s, the store lacks {sorted({*keys} - {*self._values})}"
                )
            time.sleep(min(0.001 + waited / 10, 0.1))

    def get(self, key: str) -> bytes:
        while True:
            self.wait([key])
            if (value := self._values.get(key)) is not None:
                return value
