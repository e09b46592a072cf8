"""Operations that are under way, as PyTorch sees them."""

import functools
import math
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
from torch._C._distributed_c10d import Work
from torch.futures import Future

from .._core import Request

Step = tuple[Request[Any], Callable[[Any], object] | None]
"""A request, and what remains to be done with its value."""

Waiter = Callable[[Request[Any], float | None], Any]
"""Waits for a request, for some seconds or for the group's timeout, and raises PyTorch's errors."""


class WaitTimeout(torch.distributed.DistBackendError):
    """A wait with a timeout of its own has given up. The operation goes on."""


class RailheadWork(Work):
    """The library moves the data in the background. What remains is done by whoever first waits."""

    def __init__(
        self,
        steps: Sequence[Step],
        outputs: list[torch.Tensor],
        waiter: Waiter,
        submit: Callable[[Callable[[], None]], None],
        deadline: float,
    ) -> None:
        super().__init__()
        self._steps = list(steps)
        self._outputs = outputs
        self._waiter = waiter
        self._submit = submit
        self._deadline = deadline or math.inf
        self._lock = threading.Lock()
        self._error: Exception | None = None
        self._future: Future[Any] | None = None
        self.source: list[int] = []
        """For a receive, this gets the sender's rank."""

    def _finish(self, seconds: float | None = None) -> None:
        deadline = time.monotonic() + (seconds or 0)
        if not self._lock.acquire(timeout=seconds or -1):
            raise WaitTimeout(f"railhead: after {seconds:g} s, the operation has not completed")
        try:
            while self._steps and not self._error:
                request, rest = self._steps[0]
                value = self._waiter(request, seconds and max(round(deadline - time.monotonic(), 3), 0.001))
                if rest:
                    rest(value)
                del self._steps[0]
        except WaitTimeout:
            raise
        except Exception as error:
            self._error = error
        finally:
            self._lock.release()

    def wait(self, timeout: timedelta = timedelta()) -> bool:
        self._finish(max(timeout.total_seconds(), 0) or None)
        if self._error:
            raise self._error
        return True

    def is_completed(self) -> bool:
        may_run = not self._error and time.monotonic() < self._deadline
        if may_run and not all(request.test() for request, _ in tuple(self._steps)):
            return False
        self._finish()
        return True

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        self.is_completed()
        return self._error

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        self.wait()
        return self.source[0] if self.source else -1

    source_rank = _source_rank

    def get_future(self) -> Future[Any]:
        if getattr(_probe, "found", None) is not None:
            _probe.found.append(self)
            return Future()
        if self._future is None:
            # Only an exception in a callback marks a future as failed for C++ code, such as DDP's.
            ended: Future[Callable[[], list[torch.Tensor]]] = Future()
            self._future = ended.then(lambda done: done.value()())
            self._submit(functools.partial(self._complete, ended))
        return self._future

    def _complete(self, ended: Future[Any]) -> None:
        self._finish()
        ended.set_result(functools.partial(_outcome, self._outputs, self._error))


def _outcome(outputs: list[torch.Tensor], error: Exception | None) -> list[torch.Tensor]:
    if error:
        raise error
    return outputs


class Completer:
    """Completes the futures of one process group on other threads."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._others: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._lock = threading.Lock()

    def submit(self, task: Callable[[], None], is_collective: bool) -> None:
        """Collectives end in order, so one thread serves all but those that its own callbacks start."""
        with self._lock:
            if not is_collective or threading.current_thread() is self._thread:
                self._others.add(_start(task))
                return
            self._tasks.put(task)
            self._thread = self._thread or _start(self._run)

    def _run(self) -> None:
        while task := self._tasks.get():
            task()
            del task

    def finish_collectives(self) -> None:
        if self._thread and self._thread is not threading.current_thread():
            self._tasks.put(None)
            self._thread.join()
            self._thread = None

    def finish_all(self) -> None:
        self.finish_collectives()
        for thread in list(self._others):
            thread.join()


def _start(task: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=task, name="railhead-futures", daemon=True)
    thread.start()
    return thread


_probe = threading.local()


def _unwrap(work: Work) -> RailheadWork | None:
    found: list[RailheadWork] = []
    _probe.found = found
    try:
        work.get_future()
    except RuntimeError:
        pass  # another back end's work, with no future
    finally:
        _probe.found = None
    return found[0] if found else None


@functools.cache
def forward_queries() -> None:
    """PyTorch wraps a Python back end's work in an object that passes on only wait() and get_future().

    Its is_completed() would stay false for ever, and a receive from any rank could not name the sender. So
    these methods are extended to look for a RailheadWork behind the wrapper.
    """

    def forward(name: str) -> None:
        usual = getattr(Work, name)

        @functools.wraps(usual)
        def method(work: Work) -> Any:
            own = _unwrap(work) if type(work) is Work else None
            return getattr(own, name)() if own else usual(work)

        setattr(Work, name, method)

    for name in "is_completed", "is_success", "exception", "result", "source_rank", "_source_rank":
        forward(name)
