"""Railhead gets the processes of a cluster job talking, and keeps them talking.

    with railhead.join() as job:
        job.send(b"hello", (job.rank + 1) % job.size)
        print(job.recv())
        job.team.allreduce(gradients)

A method that can block has a twin whose name begins with `i`. The twin returns a Request, which can be waited
for or awaited. Timeouts are in seconds. `import railhead.torch` adds a back end to torch.distributed.
"""

# A process has one OpenSSL. It has to be the one that Python was built for, so that is loaded first.
import _ssl  # noqa: F401

from . import _core
from ._core import Request, Status
from .context import Context, Group, ijoin, join
from .errors import (
    BadConfig,
    Cancelled,
    Closed,
    Conflict,
    Denied,
    Error,
    Expelled,
    Invalid,
    LimitReached,
    Mismatch,
    NotFound,
    OutOfMemory,
    PeerAborted,
    PeerGone,
    PeerLeft,
    PeerLost,
    PeerUnreachable,
    ProtocolError,
    Refused,
    Revoked,
    SystemFailure,
    TeamFailed,
    Timeout,
    Truncated,
)
from .follower import Follower
from .region import Region
from .team import Team
from .values import Counters, Event, EventKind, Message, Op, PeerInfo, Update, Value

SUM, PROD, MIN, MAX, AVG = Op.SUM, Op.PROD, Op.MIN, Op.MAX, Op.AVG
BAND, BOR, BXOR, REPLACE = Op.BAND, Op.BOR, Op.BXOR, Op.REPLACE

__version__ = _core.version

__all__ = [
    "join",
    "ijoin",
    "Context",
    "Follower",
    "Group",
    "Region",
    "Request",
    "Team",
    "Counters",
    "Event",
    "EventKind",
    "Message",
    "PeerInfo",
    "Status",
    "Update",
    "Value",
    "Op",
    "SUM",
    "PROD",
    "MIN",
    "MAX",
    "AVG",
    "BAND",
    "BOR",
    "BXOR",
    "REPLACE",
    "Error",
    "BadConfig",
    "Cancelled",
    "Closed",
    "Conflict",
    "Denied",
    "Expelled",
    "Invalid",
    "LimitReached",
    "Mismatch",
    "NotFound",
    "OutOfMemory",
    "PeerAborted",
    "PeerGone",
    "PeerLeft",
    "PeerLost",
    "PeerUnreachable",
    "ProtocolError",
    "Refused",
    "Revoked",
    "SystemFailure",
    "TeamFailed",
    "Timeout",
    "Truncated",
]
