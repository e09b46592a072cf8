/* The public calls that make teams, look at them, and go on after a failure. */
#include "base/error.h"
#include "base/hash.h"
#include "runtime/teams/team_call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_name(struct call *call, const char *name)
{
    call_check(call, name && *name && strnlen(name, RH_TEAM_NAME_MAX) < RH_TEAM_NAME_MAX,
               "a team's name has 1 to 63 bytes");
}

static void check_room(struct call *call, rh_team **made)
{
    call_check(call, made, "there is nowhere to put the team");
    if (made)
        *made = NULL;
}

static rh_status end_with_team(struct call *call, const struct team *team, rh_team **made)
{
    if (team)
        *made = team_handle(team);
    else if (call->status == RH_OK)
        call->status = RH_NO_MEMORY;
    collectives_schedule(call->rh);
    return call_end(call);
}

rh_status rh_team_of_job(rh_context *rh, rh_team **team)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_team_of_job", NULL, 0, NULL);
    check_room(&call, team);
    if (call.status == RH_OK && rh->identity.size > RH_TEAM_SIZE_MAX)
        call.status = RH_LIMIT;
    return end_with_team(&call, call.status == RH_OK ? team_of_job(&rh->collectives.teams) : NULL, team);
}

/* Peers have different numbers in different processes, but the same names, such as train.3. */
static uint64_t hash_of_name(const rh_context *rh, rh_peer peer)
{
    char name[CHANNEL_PEER_NAME_MAX];
    const char *own = rh->identity.name;
    if (peer < rh->identity.size)
        snprintf(name, sizeof name, "%.*s.%d", (int)(strrchr(own, '.') - own), own, (int)peer);
    else
        text_copy(name, sizeof name, endpoint_name(endpoint_find(&rh->dp, peer)));
    return bytes_hash(name, strcspn(name, " "));
}

/* Returns a hash of their names. */
static uint64_t check_members(struct call *call, const rh_peer *peers, int count)
{
    struct map seen = {0};
    uint64_t identity = 0;
    call_check(call, peers && count > 0 && count <= RH_TEAM_SIZE_MAX, "a team has 1 to 65,536 members");
    for (int rank = 0; peers && call->status == RH_OK && rank < count; rank++) {
        struct map_key key = map_key((uint64_t)peers[rank], 0);
        call_check_peer(call, peers[rank], 0);
        call_check(call, !map_get(&seen, key), "a peer is listed twice");
        if (call->status == RH_OK && !map_put(&seen, key, call))
            call->status = RH_NO_MEMORY;
        if (call->status == RH_OK)
            identity = hash_add(identity, hash_of_name(call->rh, peers[rank]));
    }
    call_check(call, map_get(&seen, map_key((uint64_t)call->rh->identity.rank, 0)),
               "this process is not among the members");
    map_free(&seen);
    return identity;
}

rh_status rh_team_create(rh_context *rh, const char *name, const rh_peer *peers, int count, rh_team **team)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_team_create", NULL, 0, NULL);
    check_room(&call, team);
    check_name(&call, name);
    uint64_t identity = check_members(&call, peers, count);
    return end_with_team(
        &call,
        call.status == RH_OK ? team_create(&rh->collectives.teams, name, identity, peers, count) : NULL,
        team);
}

rh_status rh_team_destroy(rh_context *rh, rh_team *team)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin_late(&call, rh, "rh_team_destroy", NULL, NULL);
    struct team *found = call_take_team(&call, team);
    if (found)
        call.status = team_destroy(found);
    collectives_schedule(rh);
    return call_end(&call);
}

/* ---- Operations that make a team ---- */

static struct team *begin_making(struct call *call, rh_context *rh, const char *function, rh_team *parent,
                                 rh_team **made, struct completion completion)
{
    call_begin(call, rh, function, completion.op, RH_UNIFORM, completion.handle);
    check_room(call, made);
    return call_take_team(call, parent);
}

rh_status rh_team_split(rh_context *rh, rh_team *team, int color, int key, rh_team **part, const rh_op *op,
                        rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    struct team *parent =
        begin_making(&call, rh, "rh_team_split", team, part, (struct completion){op, request});
    struct request *owner = call_open_request(&call);
    return call_end_with(&call, owner, owner && team_start_split(parent, color, key, part, owner));
}

rh_status rh_team_shrink(rh_context *rh, rh_team *team, rh_team **survivors, const rh_op *op,
                         rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    struct team *parent =
        begin_making(&call, rh, "rh_team_shrink", team, survivors, (struct completion){op, request});
    call_check(&call, !parent || !parent->shrunk, "this team has been shrunk already");
    struct request *owner = call_open_request(&call);
    return call_end_with(&call, owner, owner && team_start_shrink(parent, survivors, owner));
}

rh_status rh_team_admit(rh_context *rh, rh_team *team, rh_team **larger, const rh_op *op,
                        rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    struct team *parent =
        begin_making(&call, rh, "rh_team_admit", team, larger, (struct completion){op, request});
    struct request *owner = call_open_request(&call);
    return call_end_with(&call, owner, owner && team_start_admit(parent, larger, owner));
}

rh_status rh_team_join(rh_context *rh, rh_peer member, const char *name, rh_team **team, const rh_op *op,
                       rh_request **request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_team_join", op, 0, request);
    check_room(&call, team);
    check_name(&call, name);
    call_check_control(&call);
    call_check_peer(&call, member, 0);
    call_check(&call, member != rh->identity.rank, "a process cannot ask itself");
    struct request *owner = call_open_request(&call);
    return call_end_with(
        &call, owner,
        owner && teams_start_join(&rh->collectives.teams, member, name, rh->identity.uri, team, owner));
}

rh_status rh_team_expel(rh_context *rh, rh_team *team, int rank)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    call_begin(&call, rh, "rh_team_expel", NULL, 0, NULL);
    struct team *found = call_take_team(&call, team);
    call_check(&call, !found || (rank >= 0 && rank < found->size), "the team has no such rank");
    if (call.status == RH_OK)
        team_expel(found, rank);
    collectives_schedule(rh);
    return call_end(&call);
}

/* ---- Looking at a team ---- */

struct place {
    int rank;
    int size;
    rh_peer peer;
};

static struct place look_at(rh_context *rh, const rh_team *handle, int member)
{
    struct place place = {-1, -1, -1};
    if (!context_is_usable(rh))
        return place;
    context_lock(rh);
    const struct team *team = team_from_handle(&rh->collectives.teams, handle);
    if (team)
        place = (struct place){team->rank, team->size,
                               member >= 0 && member < team->size ? team->peers[member] : -1};
    context_unlock(rh);
    return place;
}

int rh_team_rank(rh_context *rh, const rh_team *team)
{
    return look_at(rh, team, 0).rank;
}

int rh_team_size(rh_context *rh, const rh_team *team)
{
    return look_at(rh, team, 0).size;
}

rh_peer rh_team_peer(rh_context *rh, const rh_team *team, int rank)
{
    return look_at(rh, team, rank).peer;
}

rh_status rh_team_status(rh_context *rh, const rh_team *team, rh_error *why)
{
    if (!context_is_usable(rh))
        return error_set(why, RH_INVALID, "rh_team_status: the context is NULL");
    context_lock(rh);
    const struct team *found = team_from_handle(&rh->collectives.teams, team);
    rh_status status = found ? team_status(found, why) : error_set(why, RH_INVALID, "there is no such team");
    context_unlock(rh);
    return status;
}

struct rank_list {
    int *ranks;
    size_t capacity;
    size_t *count;
};

static struct team *begin_listing(struct call *call, rh_context *rh, const char *function,
                                  const rh_team *team, struct rank_list list)
{
    call_begin(call, rh, function, NULL, 0, NULL);
    call_check(call, list.count && (list.ranks || !list.capacity), "there is nowhere to put the list");
    return call_take_team(call, team);
}

static rh_status end_listing(struct call *call, const struct team *team,
                             bool (*belongs)(const struct team *team, int rank), struct rank_list list)
{
    size_t count = 0;
    for (int rank = 0; team && rank < team->size; rank++)
        if (belongs(team, rank) && count++ < list.capacity)
            list.ranks[count - 1] = rank;
    if (list.count)
        *list.count = count;
    return call_end(call);
}

rh_status rh_team_lost(rh_context *rh, const rh_team *team, int *ranks, size_t capacity, size_t *count)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    struct rank_list list = {ranks, capacity, count};
    return end_listing(&call, begin_listing(&call, rh, "rh_team_lost", team, list), team_has_lost, list);
}

struct answers_wait {
    struct wait wait;
    const rh_team *team;
};

static bool all_have_answered(struct wait *wait)
{
    const struct team *team =
        team_from_handle(&wait->rh->collectives.teams, CONTAINER_OF(wait, struct answers_wait, wait)->team);
    return !team || team_has_all_answers(team);
}

rh_status rh_team_absent(rh_context *rh, const rh_team *team, int timeout_ms, int *ranks, size_t capacity,
                         size_t *count)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    struct rank_list list = {ranks, capacity, count};
    struct team *found = begin_listing(&call, rh, "rh_team_absent", team, list);
    if (found) {
        team_ask_members(found);
        struct answers_wait waiting = {{.rh = rh, .is_over = all_have_answered, .peer = RH_ANY_PEER}, team};
        wait_until(&waiting.wait, timeout_ms);
        found = call_take_team(&call, team);
    }
    return end_listing(&call, found, team_finds_absent, list);
}
