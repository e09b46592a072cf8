"""Rank 1 echoes rank 0's messages until the cue "stop"."""

import os

import railhead

with railhead.join() as job:
    message = b"first"
    while message:
        if job.rank == 0:
            message = b"" if os.path.exists("stop.cue") else os.urandom(50_000)
            job.send(message, 1)
            assert job.recv() == message
        else:
            message = job.recv()
            job.send(message, 0)
