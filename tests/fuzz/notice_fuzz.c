/* A member of a team takes notices that the input makes up, between calls of its own and changes in its
 * peers. Whatever they say, every operation completes exactly once, and nothing leaks. */
#include "fuzz.h"

#include "collective/teams.h"

enum { SIZE = 5, SELF = 1, PEERS = SIZE + 1, PENDING_MOST = 256, LOSSES_MOST = 7, PACKED_MAX = 512 };

static struct {
    const uint8_t *input;
    size_t left;
    struct teams teams;
    rh_team *made;
    int unfinished;
    enum condition conditions[PEERS];
    struct {
        struct transfer transfer;
        bool cancelled;
    } pending[PENDING_MOST];
    size_t pending_count;
} state;

static uint8_t next_byte(void)
{
    if (!state.left)
        return 0;
    state.left--;
    return *state.input++;
}

/* ---- A transport on which everything leaves and nothing arrives ---- */

static rh_status send_away(void *user, const struct transfer *transfer)
{
    (void)user;
    REQUIRE(transfer->peer >= 0 && transfer->peer < PEERS);
    return RH_OK;
}

static rh_status receive_never(void *user, const struct transfer *transfer)
{
    (void)user;
    if (!transfer->lane)
        return RH_OK;
    REQUIRE(state.pending_count < PENDING_MOST);
    state.pending[state.pending_count].transfer = *transfer;
    state.pending[state.pending_count++].cancelled = false;
    return TRANSFER_PENDING;
}

static void cancel(void *user, uint64_t tag, uint64_t mask)
{
    (void)user;
    for (size_t i = 0; i < state.pending_count; i++)
        state.pending[i].cancelled |= !((state.pending[i].transfer.tag ^ tag) & mask);
}

static void notify(void *user, rh_peer peer, const Team__Notice *notice)
{
    (void)user;
    REQUIRE(peer >= 0 && peer < PEERS && protobuf_c_message_check(&notice->base));
}

static enum condition condition_of(void *user, rh_peer peer, rh_error *why)
{
    (void)user;
    if (state.conditions[peer] != MEMBER_WELL && why)
        *why = (rh_error){RH_PEER_LOST, "it is gone"};
    return state.conditions[peer];
}

static void give_up(void *user, rh_peer peer, enum condition condition)
{
    (void)user;
    if (state.conditions[peer] == MEMBER_WELL && condition != MEMBER_EXCLUDED)
        state.conditions[peer] = condition;
}

static void drop_from_job(void *user, rh_peer peer)
{
    (void)user;
    REQUIRE(peer >= 0 && peer < PEERS);
}

static void complete(void *user, void *owner, uint64_t number, const rh_error *why)
{
    (void)user;
    (void)owner;
    (void)number;
    REQUIRE(state.unfinished-- > 0);
    if (why)
        require_diagnosis(why->status, why);
}

static void settle(void)
{
    teams_review_peers(&state.teams);
    teams_progress(&state.teams);
    for (size_t i = 0; i < state.pending_count; i++) {
        struct transfer transfer = state.pending[i].transfer;
        if (!state.pending[i].cancelled && state.conditions[transfer.peer] == MEMBER_WELL)
            continue;
        state.pending[i] = state.pending[--state.pending_count];
        teams_end_transfer(transfer.lane, transfer.peer, RH_CANCELLED);
        teams_progress(&state.teams);
        i = (size_t)-1;
    }
}

/* ---- Steps ---- */

static void read_losses(Team__Losses *losses, uint32_t members[LOSSES_MOST])
{
    losses->members = members;
    losses->n_members = next_byte() % (LOSSES_MOST + 1);
    for (size_t i = 0; i < losses->n_members; i++)
        members[i] = next_byte();
}

static void take_notice(rh_peer peer, const rh_team *handle)
{
    Team__Notice notice = TEAM__NOTICE__INIT;
    Team__Outcome outcome = TEAM__OUTCOME__INIT;
    Team__Losses losses[2] = {TEAM__LOSSES__INIT, TEAM__LOSSES__INIT};
    uint32_t members[2][LOSSES_MOST];
    notice.kind = next_byte() % 16;
    uint8_t oddities = next_byte();
    notice.team = (uintptr_t)handle + (oddities & 1);
    notice.rank = oddities & 2 ? next_byte() : (uint32_t)peer;
    notice.number = oddities & 4 ? UINT64_MAX - next_byte() : next_byte();
    notice.progress = next_byte();
    notice.losses = oddities & 8 ? NULL : &losses[0];
    notice.outcome = oddities & 16 ? &outcome : NULL;
    outcome.losses = oddities & 32 ? NULL : &losses[1];
    notice.text = oddities & 64 ? "\x1b[2J" : "";
    notice.name = "job";
    read_losses(&losses[0], members[0]);
    read_losses(&losses[1], members[1]);
    outcome.completed = next_byte();
    outcome.coordinator = next_byte();
    notice.condition = notice.size = next_byte();

    uint8_t packed[PACKED_MAX];
    if (!teams_take_notice(&state.teams, peer, packed, team__notice__pack(&notice, packed)))
        give_up(NULL, peer, MEMBER_UNREACHABLE);
}

static void step(struct team *team)
{
    static const struct collective barrier = {.kind = COLLECTIVE_BARRIER};
    uint8_t choice = next_byte();
    rh_peer peer = (choice >> 4) % PEERS;
    switch (choice % 16) {
    case 0:
        state.unfinished++;
        REQUIRE(team_start_collective(team, &barrier, peer % 2, &state));
        break;
    case 1:
        state.unfinished++;
        REQUIRE(team_start_shrink(team, &state.made, &state));
        break;
    case 2:
        team_ask_members(team);
        break;
    case 3:
        if (peer != SELF)
            give_up(NULL, peer, next_byte() % 2 ? MEMBER_DEAD : MEMBER_UNREACHABLE);
        break;
    default:
        if (peer != SELF && state.conditions[peer] == MEMBER_WELL)
            take_notice(peer, team_handle(team));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct transport transport = {.send = send_away,
                                               .receive = receive_never,
                                               .cancel = cancel,
                                               .notify = notify,
                                               .condition = condition_of,
                                               .give_up = give_up,
                                               .drop_from_job = drop_from_job,
                                               .complete = complete};
    memset(&state, 0, sizeof state);
    state.input = bytes;
    state.left = length;
    teams_init(&state.teams, &transport, 1, SELF, SIZE);
    struct team *team = team_of_job(&state.teams);
    REQUIRE(team);
    while (state.left) {
        step(team);
        settle();
    }
    teams_leave(&state.teams);
    settle();
    REQUIRE(state.unfinished == 0 && state.pending_count == 0);
    teams_free(&state.teams);
    return 0;
}
