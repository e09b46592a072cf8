"""Passes the library's log to the logger "railhead"."""

import logging
import socket
import threading

logger = logging.getLogger("railhead")

_LEVELS = {
    1: ("error", logging.ERROR),
    2: ("warning", logging.WARNING),
    3: ("info", logging.INFO),
    4: ("debug", logging.DEBUG),
}
_LINE_MAX = 8192
_END = b"\0"


def wanted_level() -> str | None:
    """The setting `log.level` that the logger's own level asks for, if that is more than the default."""
    if not logging.NOTSET < logger.level <= logging.INFO:
        return None
    return "debug" if logger.level <= logging.DEBUG else "info"


class LogReader:
    """Reads packets of a level and a line from a socket, so that the library never waits for the GIL."""

    def __init__(self) -> None:
        self._reading, self.writing = socket.socketpair(type=socket.SOCK_SEQPACKET)
        for end in self._reading, self.writing:
            end.settimeout(None)
        self._thread = threading.Thread(target=self._run, name="railhead-log", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with self._reading, self.writing:
            while (packet := self._reading.recv(_LINE_MAX)) != _END:
                word, level = _LEVELS[packet[0]]
                name, _, text = packet[1:].decode(errors="replace").partition(f": {word}: ")
                logger.log(
                    level, "%s", text if text.startswith((f"{name}:", f"{name} ")) else f"{name}: {text}"
                )

    def close(self) -> None:
        """Returns once all lines are logged. A forked child may hold the socket open, hence the packet."""
        self.writing.send(_END)
        if threading.current_thread() is not self._thread:
            self._thread.join()
