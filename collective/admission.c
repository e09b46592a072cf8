#include "collective/admission.h"

#include "base/error.h"
#include "base/text.h"
#include "collective/notice.h"
#include "collective/operation.h"

#include <stdlib.h>
#include <string.h>

/* ---- The members ---- */

struct applicant {
    struct list node;
    rh_peer peer;
    char team[RH_TEAM_NAME_MAX];
    char uri[];
};

struct admit {
    enum { ADMIT_CHOOSING, ADMIT_BROADCASTING, ADMIT_RESOLVING } stage;
    uint64_t offer; /* the sponsor's rank, and below it the length of the URI */
    rh_peer newcomer;
};

enum { URI_LENGTH_MAX = UINT16_MAX };
static const uint64_t NO_OFFER = UINT64_MAX;

static void forget_applicant(struct teams *teams, rh_peer peer, const char *team)
{
    list_for_each (applicant, &teams->applicants, struct applicant, node) {
        if (applicant->peer != peer || strcmp(applicant->team, team) != 0)
            continue;
        list_remove(&applicant->node);
        free(applicant);
    }
}

bool admission_take_join(struct teams *teams, rh_peer peer, const Team__Notice *notice)
{
    size_t length = strlen(notice->text);
    if (length > URI_LENGTH_MAX || strlen(notice->name) >= RH_TEAM_NAME_MAX)
        return false;
    forget_applicant(teams, peer, notice->name);
    struct applicant *applicant = length ? malloc(sizeof *applicant + length + 1) : NULL;
    if (!applicant)
        return !length;
    applicant->peer = peer;
    text_copy(applicant->team, sizeof applicant->team, notice->name);
    memcpy(applicant->uri, notice->text, length + 1);
    list_append(&teams->applicants, &applicant->node);
    return true;
}

static struct admit *admit_of(const struct operation *operation)
{
    return (struct admit *)(void *)operation->extra;
}

static const struct applicant *first_applicant(const struct team *team)
{
    list_for_each (applicant, &team->teams->applicants, struct applicant, node)
        if (!strcmp(applicant->team, team->name) && team_rank_of(team, applicant->peer) < 0)
            return applicant;
    return NULL;
}

static void broadcast_uri(struct operation *operation, int sponsor, size_t length)
{
    if (sponsor != operation->team->rank) {
        free(operation->memory);
        operation->memory = calloc(length + 1, 1);
    }
    if (!operation->memory || sponsor >= operation->team->size)
        operation_lacks_memory(operation);
    else
        operation_run(operation, &(struct collective){.kind = COLLECTIVE_BROADCAST,
                                                      .root = sponsor,
                                                      .length = length,
                                                      .input = operation->memory,
                                                      .output = operation->memory});
}

static bool admit_continues(struct operation *operation)
{
    struct admit *admit = admit_of(operation);
    if (admit->offer == NO_OFFER || admit->stage == ADMIT_RESOLVING)
        return false;
    if (admit->stage++ == ADMIT_CHOOSING)
        broadcast_uri(operation, (int)(admit->offer >> 32 & INT32_MAX), admit->offer & URI_LENGTH_MAX);
    else
        run_resolve(&operation->team->run, (char *)operation->memory, &admit->newcomer);
    return true;
}

static uint64_t id_of_larger(const struct operation *operation)
{
    return admit_of(operation)->offer == NO_OFFER ? 0
                                                  : team_id_from(operation->team->id, operation->number, 0);
}

static struct team *make_larger(struct operation *operation, uint64_t id)
{
    const struct team *parent = operation->team;
    rh_peer newcomer = admit_of(operation)->newcomer;
    struct team *larger =
        team_new(parent->teams, id, parent->name, parent->rank, parent->size + 1, operation->number);
    if (!larger)
        return NULL;
    for (int rank = 0; rank < parent->size; rank++)
        team_inherit(larger, rank, parent, rank);
    larger->peers[parent->size] = team_rank_of(parent, newcomer) < 0 ? newcomer : RH_ANY_PEER;
    larger->members[parent->size].asked = true;
    forget_applicant(parent->teams, newcomer, parent->name);

    struct draft welcome;
    notice_begin(&welcome, larger, TEAM__KIND__WELCOME);
    welcome.notice.name = larger->name;
    welcome.notice.size = (uint32_t)larger->size;
    notice_tell(larger, parent->size, &welcome.notice);
    for (int rank = 0; rank < parent->size; rank++)
        if (butterfly_connects(parent->run.butterfly, parent->rank, rank) && team_trusts(parent, rank))
            team_watch(larger, rank);
    team_open(larger);
    return larger;
}

void admission_take_arrival(struct team *team)
{
    const struct transport *transport = team_transport(team);
    if (team->agreement.state == AGREEMENT_IDLE)
        transport->cancel(transport->user, team->id | TAG_WATCH, RH_EXACT_TAG);
}

bool team_start_admit(struct team *team, rh_team **made, void *owner)
{
    static const struct maker maker = {admit_continues, id_of_larger, make_larger};
    struct operation *operation = operation_new(team, CALL_ADMIT, sizeof(struct admit), owner);
    if (!operation)
        return false;
    const struct applicant *applicant = team->size < RH_TEAM_SIZE_MAX ? first_applicant(team) : NULL;
    struct admit *admit = admit_of(operation);
    *admit = (struct admit){ADMIT_CHOOSING, NO_OFFER, RH_ANY_PEER};
    if (applicant && (operation->memory = (uint8_t *)strdup(applicant->uri)))
        admit->offer = (uint64_t)team->rank << 32 | strlen(applicant->uri);
    operation->collective = (struct collective){.kind = COLLECTIVE_ALLREDUCE,
                                                .type = RH_UINT64,
                                                .reduction = RH_MIN,
                                                .length = sizeof admit->offer,
                                                .input = (uint8_t *)&admit->offer,
                                                .output = (uint8_t *)&admit->offer};
    operation->maker = &maker;
    operation->made = made;
    operation_submit(operation);
    return true;
}

/* ---- The newcomer ---- */

struct join {
    struct list node;
    rh_peer sponsor;
    char name[RH_TEAM_NAME_MAX];
    rh_team **made;
    void *owner;
    bool cancelled;
    struct team *team; /* from the first welcome on */
};

static void ask_sponsor(struct teams *teams, struct join *join, const char *uri)
{
    Team__Notice notice = TEAM__NOTICE__INIT;
    notice.kind = TEAM__KIND__JOIN;
    notice.name = join->name;
    notice.text = (char *)uri;
    notice_send(teams, join->sponsor, &notice);
}

static void watch_while_joining(const struct teams *teams, rh_peer peer)
{
    const struct transport *transport = &teams->env.transport;
    transport->receive(transport->user, &(struct transfer){.peer = peer, .tag = TAG_WATCH});
}

bool teams_start_join(struct teams *teams, rh_peer member, const char *name, const char *uri, rh_team **made,
                      void *owner)
{
    struct join *join = malloc(sizeof *join);
    if (!join)
        return false;
    *join = (struct join){.sponsor = member, .made = made, .owner = owner};
    text_copy(join->name, sizeof join->name, name);
    list_append(&teams->joins, &join->node);
    ask_sponsor(teams, join, uri);
    watch_while_joining(teams, member);
    return true;
}

static void decline(struct teams *teams, rh_peer peer, uint64_t id)
{
    Team__Notice departure = TEAM__NOTICE__INIT;
    departure.kind = TEAM__KIND__DEPART;
    departure.team = id;
    departure.condition = MEMBER_LEFT;
    tombstone_add(teams, &departure);
    notice_send(teams, peer, &departure);
}

static struct team *begin_forming(struct teams *teams, const Team__Notice *welcome)
{
    list_for_each (join, &teams->joins, struct join, node) {
        if (join->team || strcmp(join->name, welcome->name) != 0)
            continue;
        int size = (int)welcome->size;
        join->team = team_new(teams, welcome->team, join->name, size - 1, size, welcome->progress);
        if (join->team)
            join->team->forming = true;
        return join->team;
    }
    return NULL;
}

bool admission_take_welcome(struct teams *teams, struct team *team, rh_peer peer, const Team__Notice *notice)
{
    if (notice->size < 2 || notice->size > RH_TEAM_SIZE_MAX || notice->rank >= notice->size - 1 ||
        !notice->team || (team && notice->size != (uint32_t)team->size))
        return false;
    team = team ? team : begin_forming(teams, notice);
    if (!team) {
        decline(teams, peer, notice->team);
    } else if (team->forming && team->peers[notice->rank] == RH_ANY_PEER) {
        team->peers[notice->rank] = peer;
        watch_while_joining(teams, peer);
    }
    return true;
}

static void announce_arrival(struct team *team)
{
    struct draft arrival;
    notice_begin(&arrival, team, TEAM__KIND__ARRIVE);
    for (int rank = 0; rank < team->size; rank++)
        notice_tell(team, rank, &arrival.notice);
}

static void end_join(struct teams *teams, struct join *join, const rh_error *why)
{
    const struct transport *transport = &teams->env.transport;
    struct team *team = join->team;
    uint64_t completed = team ? team->has_result : 0;
    *join->made = why ? NULL : team_handle(team);
    if (why)
        ask_sponsor(teams, join, "");
    if (team && why) {
        team_renounce(team, team->id, MEMBER_LEFT, true);
        team_free(team);
    } else if (team) {
        team->forming = false;
        announce_arrival(team);
        team_open(team);
    }
    list_remove(&join->node);
    if (list_empty(&teams->joins))
        transport->cancel(transport->user, TAG_WATCH, RH_EXACT_TAG);
    transport->complete(transport->user, join->owner, completed, why);
    free(join);
}

/* A member that has sent its welcome reports a failure of the team, as long as it can be reached. */
static bool has_lost_a_member(const struct teams *teams, const struct join *join, rh_error *why)
{
    const struct transport *transport = &teams->env.transport;
    for (int rank = 0; join->team && rank < join->team->rank; rank++) {
        rh_peer peer = join->team->peers[rank];
        if (peer != RH_ANY_PEER && transport->condition(transport->user, peer, why) != MEMBER_WELL)
            return true;
    }
    return transport->condition(transport->user, join->sponsor, why) != MEMBER_WELL;
}

static void review_join(struct teams *teams, struct join *join)
{
    rh_error why = {0};
    if (join->cancelled || teams->leaving)
        end_join(teams, join, &(rh_error){RH_CANCELLED, "the join was cancelled"});
    else if (join->team && team_rank_of(join->team, RH_ANY_PEER) < 0)
        end_join(teams, join, NULL);
    else if (join->team && join->team->disturbed)
        end_join(teams, join, &(rh_error){RH_REVOKED, "the team failed while it admitted this process"});
    else if (has_lost_a_member(teams, join, &why))
        end_join(teams, join, &why);
}

void admission_progress(struct teams *teams)
{
    const struct transport *transport = &teams->env.transport;
    list_for_each (join, &teams->joins, struct join, node)
        review_join(teams, join);
    list_for_each (applicant, &teams->applicants, struct applicant, node) {
        if (transport->condition(transport->user, applicant->peer, NULL) == MEMBER_WELL)
            continue;
        list_remove(&applicant->node);
        free(applicant);
    }
}

static struct join *join_of(const struct teams *teams, const void *owner)
{
    list_for_each (join, &teams->joins, struct join, node)
        if (join->owner == owner)
            return join;
    return NULL;
}

bool admission_cancel(struct teams *teams, const void *owner)
{
    struct join *join = join_of(teams, owner);
    if (join)
        join->cancelled = true;
    return join;
}

bool admission_explain(const struct teams *teams, const void *owner, rh_error *why)
{
    const struct join *join = join_of(teams, owner);
    if (join)
        error_append(why, "the members of team %s have not %s this process", join->name,
                     join->team ? "all welcomed" : "admitted");
    return join;
}

void admission_free(struct teams *teams)
{
    list_for_each (join, &teams->joins, struct join, node)
        free(join);
    list_for_each (applicant, &teams->applicants, struct applicant, node)
        free(applicant);
}
