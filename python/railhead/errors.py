"""The exceptions. The text of each is the library's diagnosis."""


class Error(Exception):
    """The base of all of Railhead's exceptions."""

    peer: int | None = None
    """The peer that the operation was with, if it had one."""


class Timeout(Error, TimeoutError):
    """The time ran out. A blocking call has cancelled its operation, and Request.wait() has not."""


class Truncated(Error):
    """The buffer was too small for the message."""

    length: int = 0
    """The message's length in bytes."""


class Cancelled(Error):
    """The operation was cancelled."""


class Refused(Error):
    """The target of a put, a get or an atomic found a wrong key, right, range or alignment.

    A conditional withdrawal raises it too, for a value that this process cannot remove.
    """


class NotFound(Error, LookupError):
    """No such value is published."""


class Mismatch(Error):
    """The members of a team did not all call the same collective. The team is fine."""


class Conflict(Error):
    """A conditional change found another version than it expected, and changed nothing."""

    version: int = 0
    """The version that it found, or 0 if there is no value."""


class PeerGone(Error, ConnectionError):
    """The peer is gone, and every operation with it fails."""


class PeerLeft(PeerGone):
    """The peer closed its context."""


class PeerUnreachable(PeerGone):
    """No path to the peer worked for `timeouts.peer`, or it did not join within `timeouts.start`."""


class PeerLost(PeerGone):
    """The peer died."""


class PeerAborted(PeerGone):
    """This process gave the peer up, or a rank aborted the job."""


class TeamFailed(Error):
    """The team has failed, and so does every later collective on it."""


class Revoked(TeamFailed):
    """The team has lost a member, or one has cancelled a collective. Team.shrink() makes a new one."""


class Expelled(TeamFailed):
    """This process is not among the members that may go on."""


class Invalid(Error, ValueError):
    """An argument is wrong."""


class Closed(Invalid):
    """The context is closed, or belongs to the parent of this process."""


class BadConfig(Error, ValueError):
    """A setting is wrong, or the ranks disagree about one."""


class Denied(Error):
    """The job key is wrong, or the process does not belong to this run."""


class ProtocolError(Error):
    """The peer speaks another version of the protocol, or violated it."""


class LimitReached(Error):
    """A documented limit was reached."""


class OutOfMemory(Error, MemoryError):
    """Memory ran out."""


class SystemFailure(Error):
    """A system call failed."""


_BY_STATUS: dict[int, type[Error]] = {
    2: Timeout,
    10: Truncated,
    11: Cancelled,
    12: Refused,
    13: NotFound,
    14: Mismatch,
    15: Conflict,
    20: PeerLeft,
    21: PeerUnreachable,
    22: PeerLost,
    23: PeerAborted,
    25: Revoked,
    26: Expelled,
    30: Invalid,
    31: BadConfig,
    32: Denied,
    33: ProtocolError,
    34: LimitReached,
    35: OutOfMemory,
    36: SystemFailure,
}


def _error_for(status: int, diagnosis: str, peer: int, length: int, tag: int) -> Error:
    error = _BY_STATUS.get(status, Error)(diagnosis)
    error.peer = peer if peer >= 0 else None
    if isinstance(error, Truncated):
        error.length = length
    if isinstance(error, Conflict):
        error.version = tag
    return error
