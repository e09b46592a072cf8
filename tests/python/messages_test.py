import array
import gc
import random
import threading
import weakref

import numpy as np
import pytest
from conftest import A_WHILE, PATIENCE, everywhere

import railhead

LARGE = 3 << 20


class Tensor:
    """Offers an array by DLPack alone."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


@pytest.mark.parametrize("length", [0, 1, 20000, LARGE])
@pytest.mark.parametrize("links", ["shm", "tcp"])
def test_a_message_arrives_with_its_sender_and_tag(start_job, links, length):
    one, other = start_job(2, {"links": [links]})
    data = random.Random(length).randbytes(length)
    sent = one.isend(data, 1, tag=2**64 - 1)
    message = other.recv()
    assert (message, message.peer, message.tag) == (data, 0, 2**64 - 1)
    assert sent.wait(PATIENCE) is None


def test_receives_match_by_peer_tag_and_mask(pair):
    one, other = pair
    for tag in 0x11, 0x22, 0x33:
        one.send(bytes([tag]), 1, tag)
    assert other.probe(tag=0x22) == (0, 0x22, 1)
    assert other.recv(0, 0x30, mask=0xF0) == b"\x33"
    assert other.recv(tag=0x22) == b"\x22"
    assert other.recv_into(bytearray(9)) == (0, 0x11, 1)


def test_receives_that_allocate_keep_their_order(pair):
    one, other = pair
    requests = [other.irecv(0) for _ in range(5)]
    requests.pop(2).cancel()
    for number in range(4):
        one.send(bytes([number]), 1)
    assert [request.wait(PATIENCE)[0] for request in reversed(requests)] == [3, 2, 1, 0]


def test_receives_of_both_kinds_match_in_the_order_of_their_start(pair):
    one, other = pair
    buffers = [bytearray(1), bytearray(1)]
    requests = [
        other.irecv(0, 4),
        other.irecv_into(buffers[0]),
        other.irecv(tag=4),
        other.irecv_into(buffers[1], 0),
    ]
    for data, tag in (b"a", 5), (b"b", 4), (b"c", 4), (b"d", 4):
        one.send(data, 1, tag)
    last, third, _, first = [request.wait(PATIENCE) for request in reversed(requests)]
    assert [first, buffers[0], third, buffers[1]] == [b"b", b"a", b"c", b"d"]


def random_view(rng, shape):
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 2, -1]) for _ in shape]
    whole = np.zeros([shape[axis] * abs(steps[axis]) for axis in order], np.int32).transpose(
        np.argsort(order)
    )
    return whole[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize("wrap", [lambda values: values, Tensor])
def test_any_view_travels_in_row_major_order(pair, wrap):
    one, other = pair
    rng = random.Random(1)
    for _ in range(200):
        shape = [rng.choice([0, 1, 2, 3, 5, 30]) for _ in range(rng.randint(1, 3))]
        source, target = random_view(rng, shape), random_view(rng, shape)
        source[...] = np.arange(source.size).reshape(shape)
        sent = one.isend(wrap(source), 1)
        assert other.recv_into(wrap(target)).length == source.nbytes
        sent.wait(PATIENCE)
        assert np.array_equal(source, target)


def test_a_long_message_is_truncated(pair):
    one, other = pair
    one.send(b"abcdef", 1)
    buffer = bytearray(4)
    with pytest.raises(railhead.Truncated) as caught:
        other.recv_into(buffer)
    assert (buffer, caught.value.length, caught.value.peer) == (b"abcd", 6, 0)


def test_nothing_is_unpickled_unless_asked(pair):
    one, other = pair
    one.send_pyobj({"a": 1}, 1)
    one.send_pyobj({"b": 2}, 1)
    assert isinstance(other.recv(), railhead.Message)
    assert other.recv_pyobj() == {"b": 2}


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda job: job.send("text", 1), TypeError, "encode the text"),
        (lambda job: job.send([1], 1), TypeError, "_pyobj"),
        (lambda job: job.send(np.array([object()]), 1), TypeError, "Python objects"),
        (lambda job: job.send(b"", 7), railhead.Invalid, "there is no peer 7; the job has ranks 0 to 1"),
        (lambda job: job.isend(b"", 7), railhead.Invalid, "no peer 7"),
        (lambda job: job.send(b"", 1, -1), OverflowError, "negative"),
        (lambda job: job.send(b""), TypeError, "'peer'"),
        (lambda job: job.send(b"", 1, peer=1), TypeError, "repeated"),
        (lambda job: job.send(b"", 1, timeout=-1), ValueError, "timeout"),
        (lambda job: job.recv(source=1), TypeError, "source"),
        (lambda job: job.recv(timeout=float("nan")), ValueError, "timeout"),
        (lambda job: job.recv_into(b"read only"), BufferError, "not writable"),
    ],
)
def test_a_mistake_is_named_and_sends_nothing(pair, call, error, words):
    one, other = pair
    with pytest.raises(error, match=words):
        call(one)
    one.send(b"first", 1)
    assert other.recv() == b"first"


def test_a_timeout_says_what_it_waited_for_and_takes_no_message(pair):
    one, other = pair
    for receive in other.recv, lambda *args, **options: other.recv_into(bytearray(1), *args, **options):
        with pytest.raises(TimeoutError, match=r"after 0\.15 s.*(test\.|rank )0"):
            receive(0, timeout=0.15)
    one.send(b"x", 1)
    assert other.recv(timeout=PATIENCE) == b"x"


def test_a_wait_that_times_out_leaves_the_operation_running(pair):
    one, other = pair
    sent = one.isend(b"x", 1, matched=True)
    with pytest.raises(railhead.Timeout):
        sent.wait(A_WHILE)
    assert not sent.test()
    assert other.recv() == b"x"
    sent.wait(PATIENCE)


def test_a_buffer_lives_until_its_operation_ends_and_no_longer(pair):
    one, other = pair
    data = np.arange(LARGE, dtype=np.int32)
    reference = weakref.ref(data)
    one.isend(data, 1)
    del data
    gc.collect()
    assert reference() is not None
    assert np.array_equal(np.frombuffer(other.recv(), np.int32), np.arange(LARGE))
    one.flush()
    assert reference() is None


def test_a_buffer_cannot_be_resized_under_its_operation(pair):
    buffer = bytearray(8)
    request = pair[0].irecv_into(buffer)
    with pytest.raises(BufferError):
        buffer.extend(bytes(LARGE))
    request.cancel()
    with pytest.raises(railhead.Cancelled):
        request.wait(PATIENCE)
    buffer.extend(b"free again")


def test_the_failure_of_a_dropped_request_shows_at_the_next_flush(pair):
    one, other = pair
    other.irecv_into(bytearray(1), 0, 1)
    one.send(b"too long", 1, 1)
    one.send(b"", 1, 2)
    other.recv(0, 2)
    with pytest.raises(railhead.Truncated):
        other.flush()
    other.flush()


def test_a_dropped_receive_that_allocates_loses_no_message(pair):
    one, other = pair
    other.irecv()
    one.send(b"a", 1)
    other.probe()
    other.irecv().test()
    assert other.recv(timeout=PATIENCE) == b"a"
    sent = [one.isend(data, 1, tag) for tag, data in enumerate([bytes(LARGE), b"b", b"c"])]
    other.probe(tag=2)
    held = [other.irecv(), other.irecv()]
    while held:
        held.pop()
    assert [len(other.recv(timeout=PATIENCE)) for _ in sent] == [LARGE, 1, 1]


def test_sends_wait_in_order_for_a_receiver_that_is_behind(start_job):
    one, other = start_job(2, {"data.receive_budget": "1MiB", "data.replay_budget": "1MiB"})
    requests = [one.isend(array.array("i", [number] * 100), 1) for number in range(20000)]
    assert not requests[-1].test()
    received = array.array("i", [0] * 100)
    flusher = threading.Thread(target=one.flush)
    flusher.start()
    for number in range(len(requests)):
        other.recv_into(received, timeout=PATIENCE)
        assert received[0] == number
    flusher.join()
    assert all(request.test() for request in requests)


def test_threads_share_a_context_and_a_request(pair):
    one, other = pair
    shared = other.irecv_into(bytearray(1), 0, 99)

    def ping(tag):
        for number in range(100):
            one.send(bytes([number]), 1, tag)
            assert other.recv(0, tag, timeout=PATIENCE) == bytes([number])
        if tag == 0:
            one.send(b"x", 1, 99)
        return shared.wait(PATIENCE).tag

    assert everywhere(ping, range(4)) == [99] * 4


def test_closing_ends_the_waits_of_other_threads(pair):
    one, other = pair

    def act(closes):
        if closes:
            one.recv()
            return other.close()
        request = other.irecv_into(bytearray(1))
        other.send(b"waiting", 0)
        with pytest.raises((railhead.Closed, railhead.Cancelled), match="closed"):
            request.wait()

    everywhere(act, [False, True])
    with pytest.raises(railhead.Closed):
        other.send(b"", 0)
    with pytest.raises(railhead.PeerLeft, match=r"test\.1") as caught:
        one.recv(1)
    assert caught.value.peer == 1 and isinstance(caught.value, ConnectionError)
