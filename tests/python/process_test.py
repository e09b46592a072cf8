"""Joining, signals, forks, exits and the log."""

import logging
import re
import subprocess
import sys
from pathlib import Path

import pytest

import railhead


def test_ranks_join_under_the_command(run_script):
    output = run_script(
        3,
        """
        with railhead.join() as job:
            ranks = job.team.allgather_pyobj(job.rank)
            print(ranks, job.local_size, len(job.peers()), job.counters().rails > 0)
            job.fence()
    """,
    )
    assert output == "[0, 1, 2] 3 3 True\n" * 3


def test_a_wrong_setting_is_named():
    with pytest.raises(railhead.BadConfig, match="did you mean timeouts.peer"):
        railhead.join({"timeouts.pear": "1s"})


def test_an_exception_in_the_allgather_comes_through():
    with pytest.raises(ZeroDivisionError):
        railhead.join({"network.include": "lo"}, group=railhead.Group(0, 2, lambda own: [own * (1 // 0)]))


@pytest.mark.parametrize(
    "wait",
    [
        "job.recv()",
        "job.irecv_into(bytearray(1)).wait()",
        "job.team.barrier()",
        "job.fence()",
        "job.lookup('absent', 1)",
        "asyncio.run(receive())",
    ],
)
def test_a_wait_lets_other_threads_run_and_ends_on_ctrl_c(run_script, wait):
    output = run_script(
        2,
        f"""
        import asyncio, threading
        async def receive():
            await job.irecv()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with railhead.join() as job:
            if job.rank == 0:
                try:
                    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                    {wait}
                except KeyboardInterrupt:
                    job.send(b"interrupted", 1)
            else:
                print(job.recv().decode())
    """,
    )
    assert output == "interrupted\n"


def test_a_forked_child_leaves_its_parent_alone(run_script):
    output = run_script(
        2,
        """
        import warnings
        warnings.simplefilter("ignore")
        job = railhead.join()
        job.team.barrier()
        pending = job.irecv_into(bytearray(1))
        if os.fork() == 0:
            for call in pending.wait, job.flush:
                try:
                    call()
                except railhead.Closed as error:
                    print(error)
            sys.exit()
        assert os.wait()[1] == 0
        job.send(b"x", 1 - job.rank)
        pending.wait()
        job.team.barrier()
    """,
    )
    assert output == "the context belongs to the parent of this process\n" * 4


def test_an_exit_without_closing_delivers_what_was_sent(run_script):
    output = run_script(
        2,
        """
        import threading
        job = railhead.join()
        threading.Thread(target=job.irecv_into(bytearray(1), job.rank).test, daemon=True).start()
        job.expose(bytearray(100))
        if job.rank == 0:
            job.isend(bytes(5 << 20), 1)
            job.send(b"last", 1)
        else:
            print(len(job.recv(0)), job.recv(0).decode())
    """,
    )
    assert output == f"{5 << 20} last\n"


def test_survivors_shrink_and_close_and_the_death_is_logged(run_script):
    output = run_script(
        3,
        """
        import logging
        logging.basicConfig(format="%(name)s/%(levelname)s/%(message)s")
        with railhead.join({"job": "test"}) as job:
            if job.rank == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            try:
                job.team.barrier()
            except railhead.Revoked:
                with job.team.shrink() as team:
                    print("lost", job.team.lost(), "left", team.allgather_pyobj(job.rank))
    """,
        status=137,
    )
    assert output.count("lost [0] left [1, 2]") == 2 and "Traceback" not in output
    assert re.search(r"^railhead/WARNING/test\.[12].*lost", output, re.MULTILINE)


def test_an_abort_is_an_exception_elsewhere(run_script):
    output = run_script(
        2,
        """
        job = railhead.join()
        if job.rank == 0:
            job.abort("the mesh is torn", 42)
        try:
            job.recv(0)
        except railhead.PeerAborted as error:
            print("caught:", error)
    """,
        status=42,
    )
    assert re.search("caught:.*the mesh is torn", output)


def test_the_logger_sets_the_level(caplog, start_job):
    caplog.set_level(logging.DEBUG, "railhead")
    start_job(2, {"job": "chatty"})[0].close()
    assert any(record.levelno < logging.WARNING and "chatty.0" in record.message for record in caplog.records)


def test_everything_public_has_a_docstring():
    things = [getattr(railhead, name) for name in railhead.__all__]
    things += [
        getattr(kind, name)
        for kind in (railhead.Context, railhead.Team, railhead.Region, railhead.Request)
        for name in dir(kind)
        if not name.startswith("_")
    ]
    assert [thing for thing in things if not thing.__doc__] == []


def test_the_package_leaves_asyncio_and_torch_unloaded():
    subprocess.run(
        [sys.executable, "-c", "import railhead, sys; assert not {'asyncio', 'torch'} & {*sys.modules}"],
        check=True,
    )


def test_the_numbers_in_python_are_those_of_the_header():
    header = (Path(__file__).parents[2] / "include" / "railhead.h").read_text()
    statuses = re.search(r"enum rh_status {(.*?)}", header, re.DOTALL)[1]
    assert {int(number) for number in re.findall(r"RH_\w+ = (\d+)", statuses)} - {0, 1} == {
        *railhead.errors._BY_STATUS
    }
    assert re.findall(r"^ +RH_EVENT_(\w+),", header, re.MULTILINE) == [
        kind.name for kind in railhead.EventKind
    ]
    counters = re.search(r"struct rh_counters {(.*?)}", header, re.DOTALL)[1]
    assert tuple(re.findall(r"uint64_t (\w+);", counters)) == railhead.Counters._fields
