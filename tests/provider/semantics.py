"""MPI's matching and completion rules, on any even number of ranks. A failure aborts the job."""
import array
import threading
import traceback
from collections.abc import Callable

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK = WORLD.Get_rank()
SIZE = WORLD.Get_size()
PARTNER = (RANK + SIZE // 2) % SIZE  # on the other host
FIRST = RANK < PARTNER
LENGTHS = [0, 1, 1000, 16 << 10, (16 << 10) + 1, 200_000, 3 << 20]


def payload(length: int, seed: int) -> bytes:
    period = bytes((seed + 7 * i) % 256 for i in range(251))
    return (period * (length // len(period) + 1))[:length]


def wildcards_keep_each_senders_order() -> None:
    sends = [WORLD.Isend(payload(length, RANK), peer, tag)
             for tag, length in enumerate(LENGTHS) for peer in range(SIZE)]
    next_tag = [0] * SIZE
    buffer = bytearray(max(LENGTHS))
    status = MPI.Status()
    for _ in sends:
        WORLD.Recv(buffer, MPI.ANY_SOURCE, MPI.ANY_TAG, status)
        source, tag = status.Get_source(), status.Get_tag()
        assert tag == next_tag[source]
        assert buffer[:status.Get_count()] == payload(LENGTHS[tag], source)
        next_tag[source] += 1
    MPI.Request.Waitall(sends)


def tags_pick_among_waiting_messages() -> None:
    sends = [WORLD.isend(tag, PARTNER, tag) for tag in range(300)]
    assert [WORLD.recv(None, PARTNER, tag) for tag in reversed(range(300))] == list(reversed(range(300)))
    MPI.Request.Waitall(sends)


def probes_describe_and_claim() -> None:
    status = MPI.Status()
    assert not WORLD.Iprobe(MPI.ANY_SOURCE, 999)
    for length in LENGTHS:
        sends = [WORLD.Isend(payload(length, seed), PARTNER, 5) for seed in (1, 2)]
        WORLD.Probe(MPI.ANY_SOURCE, 5, status)
        assert (status.Get_source(), status.Get_count()) == (PARTNER, length)
        claimed = WORLD.Mprobe(PARTNER, 5)
        first, second = bytearray(length), bytearray(length)
        WORLD.Recv(second, PARTNER, 5)
        claimed.Recv(first)
        assert (first, second) == (payload(length, 1), payload(length, 2))
        MPI.Request.Waitall(sends)


def synchronous_send_waits_for_its_receive() -> None:
    if FIRST:
        send = WORLD.Issend(b"matched", PARTNER, 6)
        WORLD.recv(None, PARTNER, 7)
        assert not send.Test()
        WORLD.send(None, PARTNER, 7)
        send.Wait()
    else:
        WORLD.Probe(PARTNER, 6)
        WORLD.sendrecv(None, PARTNER, 7, None, PARTNER, 7)
        buffer = bytearray(7)
        WORLD.Recv(buffer, PARTNER, 6)  # not recv(), whose MPI_Mrecv never answers one in Open MPI 4.1.4
        assert buffer == b"matched"


def cancelled_receive_takes_nothing() -> None:
    status = MPI.Status()
    receive = WORLD.Irecv(bytearray(100), PARTNER, 8)
    receive.Cancel()
    receive.Wait(status)
    assert status.Is_cancelled()
    WORLD.Barrier()
    assert WORLD.sendrecv(RANK, PARTNER, 8, None, PARTNER, 8) == PARTNER


def short_buffer_is_an_error() -> None:
    send = WORLD.Isend(payload(100, 0), PARTNER, 9)
    error = MPI.SUCCESS
    try:
        WORLD.Recv(bytearray(10), PARTNER, 9)
    except MPI.Exception as exception:
        error = exception.Get_error_class()
    assert error == MPI.ERR_TRUNCATE
    send.Wait()


def collectives_agree() -> None:
    assert WORLD.allreduce(RANK) == sum(range(SIZE))
    assert WORLD.bcast(payload(1 << 20, RANK), root=1) == payload(1 << 20, 1)
    assert WORLD.alltoall([(RANK, to) for to in range(SIZE)]) == [(source, RANK) for source in range(SIZE)]
    numbers = array.array("d", [RANK + 1.0] * 100_000)
    WORLD.Iallreduce(MPI.IN_PLACE, numbers, MPI.MAX).Wait()
    assert set(numbers) == {SIZE}
    half = WORLD.Split(RANK % 2)
    assert half.allgather(RANK) == list(range(RANK % 2, SIZE, 2))
    half.Free()


def windows_take_puts() -> None:
    memory = bytearray(100_000)
    window = MPI.Win.Create(memory, comm=WORLD)
    data = payload(len(memory), RANK)
    window.Fence()
    window.Put(data, PARTNER)
    window.Fence()
    assert memory == payload(len(memory), PARTNER)
    window.Free()


def windows_count_atomically() -> None:
    window = MPI.Win.Allocate(8, comm=WORLD)
    window.tomemory()[:] = bytes(8)
    WORLD.Barrier()
    tickets = []
    for _ in range(5):
        ticket = array.array("q", [0])
        window.Lock(0)
        window.Fetch_and_op(array.array("q", [1]), ticket, 0)
        window.Unlock(0)
        tickets += ticket.tolist()
    assert sorted(WORLD.allreduce(tickets)) == list(range(5 * SIZE))
    window.Free()


def threads_talk_at_once() -> None:
    heard: dict[int, list[int]] = {}

    def talk(tag: int) -> None:
        heard[tag] = [WORLD.sendrecv(number, PARTNER, tag, None, PARTNER, tag) for number in range(10)]

    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    threads = [threading.Thread(target=talk, args=(tag,)) for tag in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert heard == {tag: list(range(10)) for tag in range(3)}


CHECKS: list[Callable[[], None]] = [
    wildcards_keep_each_senders_order, tags_pick_among_waiting_messages, probes_describe_and_claim,
    synchronous_send_waits_for_its_receive, cancelled_receive_takes_nothing, short_buffer_is_an_error,
    collectives_agree, windows_take_puts, windows_count_atomically, threads_talk_at_once,
]


def main() -> None:
    for check in CHECKS:
        try:
            check()
        except Exception:
            traceback.print_exc()
            WORLD.Abort(1)
        WORLD.Barrier()
    if RANK == 0:
        print(f"{SIZE} ranks passed {len(CHECKS)} checks")


main()
