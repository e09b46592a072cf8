"""Conditional changes, listings and followers, against a real `railhead serve`."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import A_WHILE, PATIENCE, everywhere

import railhead
from railhead import Update, Value

SETTINGS = {"key": "a key for the service tests", "network.include": "lo", "data.spin": 0}


class Service:
    def __init__(self, folder):
        self.folder = folder
        self.members = []
        self.port = None
        self.start()

    def start(self, state="state.db"):
        settings = {**SETTINGS, "serve.state_file": self.folder / state}
        variables = {"RAILHEAD_" + name.upper().replace(".", "_"): str(settings[name]) for name in settings}
        self.server = subprocess.Popen(
            [sys.executable, "-m", "railhead", "serve", *(["--port", self.port] if self.port else [])],
            env={**os.environ, **variables},
            stdout=subprocess.PIPE,
            text=True,
        )
        uri = self.server.stdout.readline().strip()
        assert uri.startswith("railhead.0@")
        self.port = uri.rpartition(":")[2]

    def kill(self):
        with self.server:
            self.server.kill()

    def join(self, **settings):
        own = {"job": f"member{len(self.members)}", "server": f"127.0.0.1:{self.port}"}
        self.members.append(railhead.join({**SETTINGS, **own, **settings}, job=False))
        return self.members[-1]


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path)
    try:
        yield service
        for member in service.members:
            member.close()
    finally:
        service.kill()


def test_one_of_several_claimants_wins(service):
    def claim(member):
        try:
            return member.publish("leader", member.name.encode(), if_version=0), member.name
        except railhead.Conflict as conflict:
            return conflict.version, None

    members = [service.join() for _ in range(4)]
    outcomes = everywhere(claim, members)
    [(version, winner)] = [outcome for outcome in outcomes if outcome[1]]
    assert {found for found, _ in outcomes} == {version}
    assert members[0].list_values("leader") == {"leader": Value(winner.encode(), version)}


def test_a_conditional_change_needs_the_latest_version(service):
    job = service.join()
    first = job.publish("k", b"1")
    second = job.publish("k", b"2", if_version=first)
    assert second > first > 0
    with pytest.raises(railhead.Conflict) as conflict:
        job.withdraw("k", if_version=first)
    assert conflict.value.version == second and job.lookup("k") == b"2"
    job.withdraw("k", if_version=second)
    with pytest.raises(railhead.Conflict) as conflict:
        job.publish("k", b"3", if_version=second)
    assert conflict.value.version == 0 and job.list_values("k") == {}


def test_a_listing_has_the_values_under_its_prefix_in_order(service):
    job = service.join()
    values = {"w/b": b"", "w/a": b"\0\xff", "w": b"short", "x/a": b"other"}
    versions = {name: job.publish(name, data) for name, data in values.items()}
    assert list(job.list_values("w/").items()) == [(n, (values[n], versions[n])) for n in ("w/a", "w/b")]
    assert set(job.ilist_values().wait(PATIENCE)) == {*values, job.name}


def test_names_that_are_not_utf8_stay_apart_and_can_be_used(service):
    job = service.join()
    names = ["n/\udcff", "n/\udcfe", "n/\\xff", "n/\ufffd", "n/\xff"]
    values = {name: Value(bytes([i]), job.publish(name, bytes([i]))) for i, name in enumerate(names)}
    assert job.list_values("n/") == values
    assert job.lookup(names[0]) == b"\0" and job.watch(names[1]) == values[names[1]]
    with job.follow(names[0]) as follower:
        assert follower.next(timeout=PATIENCE).changes == [(names[0], values[names[0]])]
        job.withdraw(names[0])
        assert follower.next(timeout=PATIENCE).changes == [(names[0], None)]


def test_calls_that_need_a_server_say_so(start_job):
    [job] = start_job(1)
    for call in (
        job.list_values,
        job.follow,
        lambda: job.publish("k", b"", if_version=0),
        lambda: job.withdraw("k", if_version=1),
    ):
        with pytest.raises(railhead.BadConfig, match="`server`"):
            call()


def test_wrong_arguments_are_refused(service):
    job = service.join()
    for call in job.list_values, job.follow:
        with pytest.raises(railhead.Invalid, match="255 bytes"):
            call("x" * 256)
        with pytest.raises(ValueError, match="null"):
            call("a\0b")
    with pytest.raises(OverflowError):
        job.publish("k", b"", if_version=-1)


def test_a_follower_gets_a_whole_view_and_then_the_changes(service):
    job, worker = service.join(), service.join()
    a = Value(b"1", worker.publish("w/a", b"1"))
    with job.follow("w/") as follower:
        assert next(follower) == Update([("w/a", a)], whole=True)
        worker.publish("elsewhere", b"")
        b = Value(b"2", job.publish("w/b", b"2"))
        assert next(follower) == Update([("w/b", b)], whole=False)
        assert follower.values == {"w/a": a, "w/b": b}
        worker.close()
        assert next(follower) == Update([("w/a", None)], whole=False)
        assert follower.values == {"w/b": b}
    assert list(follower) == []
    with pytest.raises(railhead.Closed):
        follower.next()


def test_a_timeout_loses_no_change(service):
    job = service.join()
    with job.follow("w/") as follower:
        assert follower.next(timeout=PATIENCE) == Update([], whole=True)
        for timeout in 0, A_WHILE:
            with pytest.raises(railhead.Timeout):
                follower.next(timeout=timeout)
        version = job.publish("w/a", b"1")
        assert follower.next(timeout=PATIENCE).changes == [("w/a", (b"1", version))]


def test_a_cancelled_task_loses_no_change(service):
    job = service.join()

    async def main():
        async with job.follow("w/") as follower:
            assert (await anext(follower)).whole
            for name in "w/early", "w/late":
                task = asyncio.create_task(follower.inext())
                await asyncio.sleep(0)
                if name == "w/late":  # The change arrives before the task learns that it is cancelled.
                    job.publish(name, b"")
                    job.list_values(name)
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
                if name == "w/early":
                    await job.ipublish(name, b"")
                assert (await anext(follower)).changes == list((await job.ilist_values(name)).items())

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


@pytest.mark.parametrize("closes_context", [False, True])
def test_closing_ends_the_loops_that_wait(service, closes_context):
    job = service.join()
    follower = job.follow("w/")
    follower.next(timeout=PATIENCE)

    async def collect():
        return [update async for update in follower]

    async def main(pool):
        loops = asyncio.gather(collect(), asyncio.wrap_future(pool.submit(list, follower)))
        assert not (await asyncio.wait([loops], timeout=A_WHILE))[0]
        (job if closes_context else follower).close()
        assert await asyncio.wait_for(loops, PATIENCE) == [[], []]

    with ThreadPoolExecutor(1) as pool:
        asyncio.run(main(pool))


def test_a_new_whole_listing_gives_only_the_differences(service):
    job, keeper = service.join(), service.join(server_keeps=True)
    same = Value(b"1", keeper.publish("w/same", b"1"))
    service.kill()
    for file in service.folder.glob("state.db*"):
        file.with_name("old-" + file.name).write_bytes(file.read_bytes())
    service.start()
    keeper.publish("w/gone", b"2")
    keeper.close()
    with job.follow("w/") as follower:
        assert len(follower.next(timeout=PATIENCE).changes) == 2
        service.kill()
        service.start("old-state.db")
        assert follower.next(timeout=PATIENCE) == Update([("w/gone", None)], whole=True)
        assert follower.values == {"w/same": same}


def test_a_router_closes_cleanly_after_removing_a_frozen_worker(service):
    job = service.join()
    settings = {**SETTINGS, "job": "worker", "server": f"127.0.0.1:{service.port}"}
    script = f"import railhead; railhead.join({settings}, job=False).recv(tag=1)"
    with subprocess.Popen([sys.executable, "-c", script]) as worker:
        try:
            peer = job.add_peer("worker.0", timeout=PATIENCE)
            worker.send_signal(signal.SIGSTOP)
            os.waitpid(worker.pid, os.WUNTRACED)
            job.send(b"never acknowledged", peer)
            job.remove_peer(peer)
            job.close()
            assert job.closed
        finally:
            worker.kill()
