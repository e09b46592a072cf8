"""A router gives work to workers that come and go, and checks every byte of their answers.

    export RAILHEAD_KEY=$(railhead keygen) RAILHEAD_SERVER=localhost:7000
    railhead serve &
    python service.py worker a &
    python service.py worker b &
    python service.py router

Kill workers and start others. Ctrl-C makes the router finish the pieces that it has begun, and end.
"""

import asyncio
import itertools
import random
import signal
import sys
import time
from contextlib import suppress

import railhead

PREFIX = "worker-"
PIECES_AT_ONCE = 16
PIECE_BYTES = 100_000


def compute(question: bytes | bytearray) -> bytes | bytearray:
    return question[::-1]


def work(name: str) -> None:
    # The server lists this process as worker-NAME.0 for as long as it lives.
    with railhead.join({"job": PREFIX + name}, job=False) as job, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while True:
            with suppress(railhead.PeerGone):
                question = job.recv()
                time.sleep(0.01)  # as if the work were hard
                job.send(compute(question), question.peer, question.tag)


class Router:
    def __init__(self, job: railhead.Context) -> None:
        self.job = job
        self.waiting: asyncio.Queue[int] = asyncio.Queue()
        self.begun = self.right = 0
        self.stopping = asyncio.Event()

    def begin_piece(self) -> None:
        if not self.stopping.is_set():
            self.waiting.put_nowait(self.begun)
            self.begun += 1

    async def ask(self, peer: int, name: str) -> None:
        piece = await self.waiting.get()
        question = random.Random(piece).randbytes(PIECE_BYTES)
        try:
            await self.job.isend(question, peer, piece)
            answer = await self.job.irecv(peer, piece)
        except (railhead.PeerGone, asyncio.CancelledError):
            print(f"{name} did not answer piece {piece}, which waits for another worker")
            self.waiting.put_nowait(piece)
            raise
        else:
            if answer != compute(question):
                raise ValueError(f"{name} gave a wrong answer for piece {piece}")
            self.right += 1
            self.begin_piece()
        finally:
            self.waiting.task_done()

    async def feed(self, name: str) -> None:
        """Keeps one worker busy, and tries again for as long as the server lists it."""
        while True:
            try:
                peer = await self.job.iadd_peer(name)
                try:
                    host = self.job.peer(peer).host
                    for count in itertools.count(1):
                        await self.ask(peer, name)
                        if count % 25 == 0:
                            print(f"{name} on {host} has answered {count} pieces")
                finally:
                    with suppress(railhead.Invalid):  # the library may have forgotten a peer that has ended
                        self.job.remove_peer(peer)
            except railhead.PeerGone as error:
                print(error)
                await asyncio.sleep(1)

    async def follow(self) -> None:
        feeders: dict[str, asyncio.Task[None]] = {}
        async with self.job.follow(PREFIX) as workers, asyncio.TaskGroup() as tasks:
            async for update in workers:
                for name, value in update.changes:
                    print(name, "has gone" if value is None else "has come")
                    if name in feeders:
                        feeders.pop(name).cancel()
                    if value is not None:
                        feeders[name] = tasks.create_task(self.feed(name))


async def route() -> None:
    async with await railhead.ijoin({"job": "router"}, job=False) as job, asyncio.TaskGroup() as tasks:
        router = Router(job)
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, router.stopping.set)
        for _ in range(PIECES_AT_ONCE):
            router.begin_piece()
        following = tasks.create_task(router.follow())
        await router.stopping.wait()
        for number in signal.SIGINT, signal.SIGTERM:  # a second signal ends a router that has no workers
            signal.signal(number, signal.SIG_DFL)
        await router.waiting.join()
        following.cancel()
    print(f"{router.right} of {router.begun} pieces were answered, with every byte right")


match sys.argv[1:]:
    case ["router"]:
        asyncio.run(route())
    case ["worker", name]:
        work(name)
    case _:
        sys.exit(__doc__)
