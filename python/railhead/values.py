"""The plain values that operations take and give."""

import enum
from typing import Any, NamedTuple, TypeAlias

Buffer: TypeAlias = Any
"""Anything with the buffer protocol or DLPack: bytes, an array, a tensor on the CPU, and so on."""


class Message(bytearray):
    """The bytes of a received message, with its sender and its tag."""

    __slots__ = ("peer", "tag")
    peer: int
    tag: int


class Op(enum.IntEnum):
    """How a reduction or an atomic combines numbers."""

    SUM = 0
    PROD = 1
    MIN = 2
    MAX = 3
    AVG = 4
    BAND = 5
    BOR = 6
    BXOR = 7
    REPLACE = 8  # only for atomics


class Value(NamedTuple):
    """A published value, and the version to pass to the next watch."""

    data: bytes
    version: int


class Update(NamedTuple):
    """How a follower's values have changed."""

    changes: list[tuple[str, Value | None]]
    """Each name with its new value, or with None if it was removed. A name may come more than once."""

    whole: bool
    """Whether it comes from a whole listing: the first, or one after the follower may have missed changes."""


class EventKind(enum.IntEnum):
    """What has happened. A rail is one connection that carries data."""

    RAIL_UP = 0
    RAIL_DOWN = 1
    PEER_UNRESPONSIVE = 2
    PEER_RESPONSIVE = 3
    PEER_MET = 4
    PEER_GONE = 5
    OVERFLOW = 6
    MESSAGES_LOST = 7


class Event(NamedTuple):
    """A change in a peer or in the paths to it."""

    kind: EventKind
    peer: int
    message: str


class PeerInfo(NamedTuple):
    """A peer. Its host and its URI are empty while they are unknown."""

    peer: int
    name: str
    host: str
    uri: str
    alive: bool


class Counters(NamedTuple):
    """The traffic with one peer or with all. The fields are those of rh_counters in railhead.h."""

    bytes_sent: int
    bytes_received: int
    writes: int
    reads: int
    rails: int
    rails_opened: int
    rails_failed: int
    frames_resent: int
    messages_sent: int
    messages_received: int
    puts: int
    gets: int
    atomics: int
    bytes_held: int
    bytes_kept: int
    strays: int
