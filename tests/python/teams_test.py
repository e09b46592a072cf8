import numpy as np
import pytest
from conftest import PATIENCE, everywhere

import railhead

OPS = {
    railhead.SUM: np.add,
    railhead.PROD: np.multiply,
    railhead.MIN: np.minimum,
    railhead.MAX: np.maximum,
    railhead.BAND: np.bitwise_and,
    railhead.BOR: np.bitwise_or,
    railhead.BXOR: np.bitwise_xor,
}


@pytest.fixture
def teams(start_job):
    return [context.team for context in start_job(3)]


def wait_all(requests):
    return [request.wait(PATIENCE) for request in list(requests)]


@pytest.mark.parametrize("dtype", "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16 ?".split())
def test_reductions_agree_with_numpy(teams, dtype):
    data = np.random.default_rng(1).integers(0, 4, (3, 50)).astype(dtype)
    for op, function in list(OPS.items())[: {"c": 1, "f": 4}.get(dtype[0], 7)]:
        results = wait_all(team.iallreduce(data[team.rank].copy(), op=op) for team in teams)
        assert all(np.array_equal(result, function.reduce(data, dtype=dtype)) for result in results)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("counts", [None, [1, 0, 3]])
def test_each_collective_moves_the_right_blocks(teams, counts, step):
    lengths = counts or [2, 2, 2]
    whole = np.arange(sum(lengths)) * (1 + 1j)
    blocks = np.split(whole, np.cumsum(lengths)[:-1])

    def spread(values):
        return np.repeat(values, step)[::step]

    def run(team):
        rank, own = team.rank, blocks[team.rank]
        team.barrier()
        assert np.array_equal(team.broadcast(spread(whole * (rank == 1)), 1), whole)
        assert np.array_equal(team.allreduce(spread(whole), spread(0 * whole), railhead.AVG), whole)
        assert np.array_equal(team.reduce(spread(whole), root=2), whole * (3 if rank == 2 else 1))
        assert np.array_equal(team.allgather(spread(own), spread(0 * whole), counts=counts), whole)
        gathered = team.gather(
            own, None if rank else spread(0 * whole), counts=counts and ([] if rank else counts)
        )
        assert gathered is None if rank else np.array_equal(gathered, whole)
        assert np.array_equal(team.scatter(None if rank else whole, spread(0 * own), counts=counts), own)
        assert np.array_equal(team.reduce_scatter(spread(whole), spread(0 * own), counts=counts), 3 * own)
        exchanged = team.alltoall(
            spread(whole + rank),
            spread(np.tile(0 * own, 3)),
            counts=counts,
            out_counts=counts and [len(own)] * 3,
            uniform=True,
        )
        assert np.array_equal(exchanged, np.concatenate([own, own + 1, own + 2]))
        assert team.broadcast_pyobj({"from": rank}, 2) == {"from": 2}
        assert team.allgather_pyobj("x" * rank) == ["", "x", "xx"]

    everywhere(run, teams)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda team: team.allreduce(np.zeros(3), np.zeros(2)), "do not fit"),
        (lambda team: team.allreduce(np.zeros(2), np.zeros(2, "i8")), "different types"),
        (lambda team: team.allreduce(np.zeros(2, ">f4")), "byte order"),
        (lambda team: team.allreduce(np.zeros(2), op=railhead.BOR), "integer type"),
        (lambda team: team.allreduce(np.zeros(2, "c8"), op=railhead.MAX), "complex"),
        (lambda team: team.allreduce(np.zeros(2), op=railhead.REPLACE), "no such reduction"),
        (lambda team: team.allgather(np.zeros(2), np.zeros(7)), "does not divide"),
        (lambda team: team.allgather(np.zeros(2), np.zeros(3)), "do not fit"),
        (lambda team: team.allgather(np.zeros(2), np.zeros(3), counts=[2, 1]), "each member"),
        (lambda team: team.allgather(np.zeros(2), np.zeros(3), counts=[2, 1, 2**63]), "more items"),
        (lambda team: team.gather(np.zeros(2)), "needs a buffer"),
        (lambda team: team.broadcast(np.zeros(2), 3), "root"),
    ],
)
def test_a_mistake_starts_nothing(teams, call, words):
    with pytest.raises(railhead.Invalid, match=words):
        call(teams[0])
    wait_all(team.ibarrier() for team in teams)


def test_members_that_differ_are_told_how(teams):
    for request in [team.iallreduce(np.zeros(1 + (team.rank == 2))) for team in teams]:
        with pytest.raises(railhead.Mismatch, match="allreduce of 2 float64"):
            request.wait(PATIENCE)


def test_teams_are_split_created_and_closed(start_job):
    contexts = start_job(3)
    parts = wait_all(job.team.isplit([0, None, 0][job.rank], -job.rank) for job in contexts)
    assert parts[1] is None and (parts[0].rank, parts[0].peers) == (1, (2, 0))
    with contexts[0].create_team("two", [0, 1]) as one, contexts[1].create_team("two", [0, 1]) as other:
        assert wait_all(team.iallreduce(np.ones(1)) for team in (one, other)) == [2, 2]
    one.close()
    with pytest.raises(railhead.Invalid, match="closed"):
        one.barrier()


def test_a_timeout_revokes_the_team_and_an_absent_member_can_be_expelled(teams):
    waiting = teams[1].ibarrier()
    with pytest.raises(railhead.Timeout, match="barrier"):
        teams[0].barrier(timeout=0.05)
    with pytest.raises(railhead.Revoked):
        waiting.wait(PATIENCE)
    teams = wait_all(team.ishrink() for team in teams)
    requests = [team.ibarrier() for team in teams[:2]]
    assert teams[0].absent(PATIENCE) == [2]
    teams[0].expel(2)
    for request in requests:
        with pytest.raises(railhead.Revoked):
            request.wait(PATIENCE)
    assert [team.size for team in wait_all(team.ishrink() for team in teams[:2])] == [2, 2]
    assert teams[1].lost() == [2]


def test_an_outsider_is_admitted(start_job):
    key = {"key": "a key for the tests of teams", "network.include": "lo"}
    contexts = start_job(2, key)
    with railhead.join(key, job=False) as outsider:
        asked = outsider.ijoin_team(outsider.add_peer(contexts[1].uri))
        larger = [None]
        while not larger[0]:
            larger = wait_all(job.team.iadmit() for job in contexts)
        larger.append(asked.wait(PATIENCE))
        assert wait_all(team.iallreduce(np.array([team.rank])) for team in larger) == [3, 3, 3]
