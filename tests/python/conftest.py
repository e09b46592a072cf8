"""Jobs of several contexts in this process, and scripts in processes of their own."""

import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import railhead

PATIENCE = 60
A_WHILE = 0.02


def everywhere(function, items):
    """Calls a blocking function for all items at once."""
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items, timeout=PATIENCE))


def join_all(size, settings):
    barrier = threading.Barrier(size, timeout=PATIENCE)
    shared = [b""] * size

    def join(rank):
        def allgather(own):
            shared[rank] = own
            barrier.wait()
            gathered = list(shared)
            barrier.wait()
            return gathered

        return railhead.join(
            {"job": "test", "network.include": "lo", "data.spin": 0, **settings},
            group=railhead.Group(rank, size, allgather),
            job=False,
        )

    return everywhere(join, range(size))


@pytest.fixture
def start_job():
    contexts = []

    def start(size, settings={}):
        contexts.extend(join_all(size, settings))
        return contexts[-size:]

    def close(context):
        with suppress(railhead.PeerGone):
            context.close()

    yield start
    everywhere(close, contexts)


@pytest.fixture
def pair(start_job):
    return start_job(2)


@pytest.fixture
def run_script(tmp_path):
    """Runs a script as the ranks of a job, by the package's own command, and returns all that they print."""

    def run(size, script, status=0):
        path = tmp_path / "script.py"
        path.write_text("import os, railhead, signal, sys\n" + textwrap.dedent(script))
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "railhead",
                "run",
                "-n",
                str(size),
                "--keep-going",
                sys.executable,
                "-u",
                path,
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run
