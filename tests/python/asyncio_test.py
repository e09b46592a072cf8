import asyncio
import random

import numpy as np
import pytest
from conftest import A_WHILE, PATIENCE

import railhead


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


@pytest.mark.parametrize("links", ["shm", "tcp"])
def test_every_operation_can_be_awaited(start_job, links):
    async def rank(job):
        other = 1 - job.rank
        await asyncio.sleep(A_WHILE * job.rank)
        _, message = await asyncio.gather(job.isend(bytes(1 << 20), other), job.irecv())
        assert len(message) == 1 << 20
        await job.isend_pyobj(job.rank, other, 1)
        assert (await job.iprobe()).tag == 1 and await job.irecv_pyobj() == other
        await job.ipublish("key", job.allocate(8).key)
        key = await job.ilookup("key", other)
        assert (await job.iwatch("key", other)).data == key
        await job.iput(b"\1", other, key, notify=2)
        assert (await job.irecv_into(bytearray(0))).tag == 2
        assert (
            await job.ifetch_and_op(1, other, key) == 1 and await job.icompare_and_swap(2, 3, other, key) == 2
        )
        assert await job.iget(bytearray(1), other, key) == b"\3"
        await job.isend(b"", other, 3)
        await job.iflush()
        await asyncio.sleep(A_WHILE * job.rank)
        await job.ifence()
        await job.iwithdraw("key")
        part = await job.team.isplit(0)
        assert await part.iallreduce(np.ones(1)) == 2
        assert (
            await part.iallgather_pyobj(job.rank) == [0, 1] and await part.ibroadcast_pyobj(job.rank, 1) == 1
        )
        while job.rank and (await job.inext_event()).kind != railhead.EventKind.PEER_GONE:
            pass
        await job.aclose()

    async def main():
        await asyncio.gather(*map(rank, contexts))

    contexts = start_job(2, {"links": links})
    run(main())


@pytest.mark.parametrize("into", [False, True])
def test_cancelled_receives_lose_no_message(pair, into):
    one, other = pair
    rng = random.Random(1)

    async def receive():
        if not into:
            return await other.irecv()
        buffer = bytearray(300000)
        return buffer[: (await other.irecv_into(buffer)).length]

    async def main():
        cancelled = 0
        for number in range(200):
            data = bytes([number]) * rng.choice([1, 300000])
            task = asyncio.create_task(receive())
            await asyncio.sleep(0)
            sent = one.isend(data, 1)
            for _ in range(rng.randrange(3)):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            cancelled += task.cancelled()
            assert (await other.irecv() if task.cancelled() else task.result()) == data
            await sent
        assert cancelled

    run(main())


def test_a_task_is_woken_whatever_other_tasks_start_meanwhile(pair):
    one, other = pair

    async def main():
        tasks = [
            asyncio.ensure_future(other.irecv_into(bytearray(1), 0, 1)),
            asyncio.ensure_future(other.irecv(0, 2)),
        ]
        await asyncio.sleep(A_WHILE)
        one.send(b"x", 1, 1)
        one.flush()
        assert not other.irecv(0, 3).test()
        for _ in range(10):  # turns of the loop, in which nothing else arrives
            await asyncio.sleep(0)
        assert tasks[0].done()
        tasks[1].cancel()

    run(main())


def test_a_cancelled_task_hands_its_message_to_one_that_waits(pair):
    one, other = pair
    buffers = [bytearray(1), bytearray(1)]

    async def main():
        tasks = [asyncio.ensure_future(other.irecv_into(buffer)) for buffer in buffers]
        await asyncio.sleep(A_WHILE)
        one.send(b"x", 1)
        one.flush()
        tasks[0].cancel()
        await tasks[1]

    run(main())
    assert buffers[1] == b"x"


def test_a_fast_sender_is_held_back_without_stopping_the_loop(start_job):
    one, other = start_job(2, {"data.receive_budget": "1MiB", "data.replay_budget": "1MiB"})

    async def send():
        for number in range(10000):
            await one.isend(bytes(500), 1, number)

    async def main():
        sender = asyncio.create_task(send())
        await asyncio.sleep(0)
        assert not sender.done()
        for number in range(10000):
            assert (await other.irecv()).tag == number
        await sender

    run(main())


def test_a_loop_that_waits_is_idle_even_with_unread_events(start_job):
    one, other, third = start_job(3)
    turns = 0

    async def main():
        loop = asyncio.get_running_loop()
        select = loop._selector.select

        def count(timeout):
            nonlocal turns
            turns += 1
            return select(timeout)

        loop._selector.select = count
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(one.irecv(1), 0.3)

    one.inext_event().cancel()
    third.close()
    run(main())
    assert turns < 100
    while one.next_event(timeout=PATIENCE).kind != railhead.EventKind.PEER_GONE:
        pass


def test_closing_ends_the_tasks_that_wait():
    async def main():
        async with await railhead.ijoin({"size": 1}) as job:
            waiting = asyncio.ensure_future(job.irecv())
            await asyncio.sleep(A_WHILE)
        with pytest.raises(railhead.Cancelled, match="closed"):
            await waiting

    run(main())
