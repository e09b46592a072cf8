#include "collective/notice.h"

#include "collective/admission.h"

#include <stdlib.h>

enum { TOMBSTONES_MAX = 4096, EARLY_MAX = 2 * RH_TEAM_SIZE_MAX };

struct tombstone {
    struct list node;
    uint64_t id;
    size_t length;
    uint8_t answer[];
};

struct early {
    struct list node;
    rh_peer peer;
    Team__Notice *notice;
};

/* ---- Sending ---- */

void notice_begin(struct draft *draft, struct team *team, Team__Kind kind)
{
    *draft = (struct draft){TEAM__NOTICE__INIT, TEAM__LOSSES__INIT};
    draft->notice.kind = kind;
    draft->notice.team = team->id;
    draft->notice.rank = (uint32_t)team->rank;
    draft->notice.number = team->revoked_from;
    draft->notice.progress = team->has_result;
    draft->notice.text = team->cause.message;
    draft->notice.losses = &draft->losses;
    draft->losses.members = team->listed;
    for (int rank = 0; team->lost && rank < team->size; rank++)
        if (team->members[rank].condition != MEMBER_WELL)
            team->listed[draft->losses.n_members++] = loss_of(rank, team->members[rank].condition);
}

void notice_send(struct teams *teams, rh_peer peer, const Team__Notice *notice)
{
    if (!teams->leaving)
        teams->env.transport.notify(teams->env.transport.user, peer, notice);
}

void notice_tell(struct team *team, int rank, const Team__Notice *notice)
{
    enum condition condition = team->members[rank].condition;
    if (rank != team->rank && team->peers[rank] != RH_ANY_PEER &&
        (team_trusts(team, rank) || condition == MEMBER_EXCLUDED))
        notice_send(team->teams, team->peers[rank], notice);
}

/* ---- Teams that do not exist yet ---- */

static Team__Notice *early_take(struct teams *teams, struct early *early)
{
    Team__Notice *notice = early->notice;
    list_remove(&early->node);
    teams->early_count--;
    free(early);
    return notice;
}

static bool hold(struct teams *teams, rh_peer peer, Team__Notice **notice)
{
    if (teams->early_count == EARLY_MAX)
        team__notice__free_unpacked(early_take(teams, list_first(&teams->early, struct early, node)), NULL);
    struct early *early = malloc(sizeof *early);
    if (!early)
        return false;
    *early = (struct early){.peer = peer, .notice = *notice};
    *notice = NULL;
    list_append(&teams->early, &early->node);
    teams->early_count++;
    return true;
}

/* ---- Teams that have ended ---- */

static void tombstone_remove(struct teams *teams, struct tombstone *tombstone)
{
    map_remove(&teams->tombstones, map_key(tombstone->id, 0));
    list_remove(&tombstone->node);
    free(tombstone);
}

static bool send_answer(struct teams *teams, const struct tombstone *tombstone, rh_peer peer)
{
    Team__Notice *answer = team__notice__unpack(NULL, tombstone->length, tombstone->answer);
    if (answer)
        notice_send(teams, peer, answer);
    team__notice__free_unpacked(answer, NULL);
    return answer != NULL;
}

static bool answer_from(struct teams *teams, const struct tombstone *tombstone, rh_peer peer, Team__Kind kind)
{
    bool asks = kind == TEAM__KIND__PREPARE || kind == TEAM__KIND__PROMISE || kind == TEAM__KIND__WELCOME;
    return !asks || send_answer(teams, tombstone, peer);
}

void tombstone_add(struct teams *teams, const Team__Notice *answer)
{
    teams->env.transport.cancel(teams->env.transport.user, answer->team, TAG_OF_TEAM);
    if (map_get(&teams->tombstones, map_key(answer->team, 0)))
        return;
    if (teams->tombstones.count == TOMBSTONES_MAX)
        tombstone_remove(teams, list_first(&teams->tombstones_by_age, struct tombstone, node));
    struct tombstone *tombstone = malloc(sizeof *tombstone + team__notice__get_packed_size(answer));
    if (!tombstone || !map_put(&teams->tombstones, map_key(answer->team, 0), tombstone)) {
        free(tombstone);
        return;
    }
    tombstone->id = answer->team;
    tombstone->length = team__notice__pack(answer, tombstone->answer);
    list_append(&teams->tombstones_by_age, &tombstone->node);
    list_for_each (early, &teams->early, struct early, node) {
        if (early->notice->team != answer->team)
            continue;
        answer_from(teams, tombstone, early->peer, early->notice->kind);
        team__notice__free_unpacked(early_take(teams, early), NULL);
    }
}

/* The sender may be a member's next run, which nobody else will tell that the team has ended. */
bool teams_refuse_message(struct teams *teams, rh_peer peer, uint64_t tag)
{
    struct team *team = team_find(teams, tag & TAG_OF_TEAM);
    if (!team) {
        const struct tombstone *tombstone = map_get(&teams->tombstones, map_key(tag & TAG_OF_TEAM, 0));
        if (tombstone)
            send_answer(teams, tombstone, peer);
        return tombstone != NULL;
    }
    if (UNLIKELY(team_has_concluded(team))) {
        struct draft end;
        agreement_draft_end(&end, team);
        notice_send(teams, peer, &end.notice);
    }
    return team->agreement.state != AGREEMENT_IDLE;
}

/* ---- Routing ---- */

static bool losses_fit(const struct team *team, const Team__Losses *losses)
{
    for (size_t i = 0; losses && i < losses->n_members; i++)
        if (loss_rank(losses->members[i]) >= team->size || loss_condition(losses->members[i]) == MEMBER_WELL)
            return false;
    return !losses || losses->n_members <= (size_t)team->size;
}

static bool fits(const struct team *team, const Team__Notice *notice)
{
    bool needs_outcome = notice->kind == TEAM__KIND__PROPOSE || notice->kind == TEAM__KIND__DECIDE;
    if (notice->outcome ? !losses_fit(team, notice->outcome->losses) : needs_outcome)
        return false;
    return losses_fit(team, notice->losses) &&
           (notice->kind != TEAM__KIND__DEPART ||
            (notice->condition >= MEMBER_EXCLUDED && notice->condition <= MEMBER_LEFT));
}

/* The sender may not know its rank, if it never made the team. */
static int sender_of(const struct team *team, rh_peer peer, const Team__Notice *notice)
{
    bool is_as_said = notice->rank < (uint32_t)team->size && team->peers[notice->rank] == peer;
    return is_as_said ? (int)notice->rank : team_rank_of(team, peer);
}

static void take_departure(struct team *team, int from, const Team__Notice *notice)
{
    team_note_losses(team, notice->losses);
    team_note_condition(team, from, notice->condition);
    if (team->entered > notice->number)
        team_revoke_for_loss(team, notice->number + 1);
    if (team->entered < notice->number) /* it completed that one with an earlier run of this process */
        team_revoke_for_loss(team, 0);
}

/* What a member says once it has been given up counts for nothing, except that a decision stays one. */
static void deliver(struct team *team, int from, Team__Notice **taken)
{
    Team__Notice *notice = *taken;
    team_schedule(team);
    if (notice->kind == TEAM__KIND__DECIDE) {
        agreement_take_decision(team, from, notice->outcome);
    } else if (!team_trusts(team, from) && team->members[from].condition != MEMBER_EXCLUDED) {
        return;
    } else if (notice->kind == TEAM__KIND__DEPART) {
        take_departure(team, from, notice);
    } else if (notice->kind == TEAM__KIND__ARRIVE) {
        admission_take_arrival(team);
    } else if (notice->kind == TEAM__KIND__ANSWER) {
        absence_take_answer(team, from, notice);
    } else if (notice->kind <= TEAM__KIND__ACCEPT) {
        team_revoke(team, notice->number, "%s", notice->text);
        team_note_losses(team, notice->losses);
    }
    if (notice->kind == TEAM__KIND__PREPARE)
        agreement_take_prepare(team, from);
    if (notice->kind == TEAM__KIND__PROPOSE)
        agreement_take_proposal(team, from, notice->outcome);
    if (notice->kind == TEAM__KIND__ACCEPT)
        team->members[from].accepted = true;
    if (notice->kind == TEAM__KIND__PROMISE) {
        *taken = NULL;
        agreement_take_promise(team, from, notice);
    }
}

/* Whoever keeps the notice sets `*taken` to NULL. */
static bool route(struct teams *teams, rh_peer peer, Team__Notice **taken)
{
    const Team__Notice *notice = *taken;
    if (notice->kind == TEAM__KIND__JOIN)
        return admission_take_join(teams, peer, notice);
    struct team *team = notice->team == teams->job_id ? team_of_job(teams) : team_find(teams, notice->team);
    const struct tombstone *tombstone = map_get(&teams->tombstones, map_key(notice->team, 0));
    if (notice->kind == TEAM__KIND__QUERY) {
        absence_answer(teams, team, peer, notice);
        return true;
    }
    if (!team && tombstone)
        return answer_from(teams, tombstone, peer, notice->kind);
    if (notice->kind == TEAM__KIND__WELCOME)
        return admission_take_welcome(teams, team, peer, notice);
    if (!team)
        return notice->team != teams->job_id && hold(teams, peer, taken);
    if (!fits(team, notice))
        return false;
    if (team->forming) {
        team->disturbed = true;
        return hold(teams, peer, taken);
    }
    int from = sender_of(team, peer, notice);
    if (from >= 0 && from != team->rank)
        deliver(team, from, taken);
    return true;
}

bool teams_take_notice(struct teams *teams, rh_peer peer, const uint8_t *bytes, size_t length)
{
    Team__Notice *notice = team__notice__unpack(NULL, length, bytes);
    bool sound = notice && (unsigned)notice->kind <= TEAM__KIND__ARRIVE && !(notice->team & ~TAG_OF_TEAM) &&
                 (teams->leaving || route(teams, peer, &notice));
    team__notice__free_unpacked(notice, NULL);
    return sound;
}

void notices_replay(struct team *team)
{
    list_for_each (early, &team->teams->early, struct early, node) {
        if (early->notice->team != team->id)
            continue;
        int from = sender_of(team, early->peer, early->notice);
        Team__Notice *notice = early_take(team->teams, early);
        if (from >= 0 && from != team->rank && fits(team, notice))
            deliver(team, from, &notice);
        team__notice__free_unpacked(notice, NULL);
    }
}

void notices_free(struct teams *teams)
{
    list_for_each (early, &teams->early, struct early, node)
        team__notice__free_unpacked(early_take(teams, early), NULL);
    list_for_each (tombstone, &teams->tombstones_by_age, struct tombstone, node)
        free(tombstone);
    map_free(&teams->tombstones);
}
