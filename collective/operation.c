#include "collective/operation.h"

#include "base/error.h"
#include "base/hash.h"
#include "collective/notice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Starting ---- */

struct operation *operation_new(struct team *team, unsigned kind, size_t extra, void *owner)
{
    struct operation *operation = pool_take(&team->teams->pool, sizeof *operation + extra);
    if (!operation)
        return NULL;
    uint8_t flags = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? CALL_BIG_ENDIAN : 0;
    operation->team = team;
    operation->owner = owner;
    operation->size = sizeof *operation + extra;
    operation->phase = PHASE_QUEUED;
    operation->cancelled = false;
    operation->summary = (struct call_summary){
        .kind = (uint8_t)kind, .flags = kind < COLLECTIVE_KINDS ? flags : flags | CALL_UNIFORM};
    operation->maker = NULL;
    operation->made = NULL;
    operation->memory = NULL;
    operation->saved = false;
    operation->exchange = NULL;
    return operation;
}

void operation_free(struct operation *operation)
{
    if (UNLIKELY(operation->memory || operation->exchange)) {
        free(operation->memory);
        free(operation->exchange);
    }
    pool_give(&operation->team->teams->pool, operation, operation->size);
}

void operation_submit(struct operation *operation)
{
    struct team *team = operation->team;
    const struct call_summary *call = &operation->summary;
    uint64_t word = (uint64_t)call->root << 32 | (uint32_t)call->flags << 24 |
                    (uint32_t)call->reduction << 16 | (uint32_t)call->type << 8 | call->kind;
    operation->number = call->kind == CALL_SHRINK ? NOT_REVOKED : ++team->started;
    operation->signature = hash_add(hash_add(call->counts + operation->number, word), call->count) | 1;
    list_append(&team->operations, &operation->node);
    team_schedule(team);
}

static void summarise(struct operation *operation)
{
    const struct collective *collective = &operation->collective;
    struct call_summary *summary = &operation->summary;
    size_t length = collective->uneven ? 0 : collective->length;
    summary->type = (uint8_t)collective->type;
    summary->reduction = (uint8_t)collective->reduction;
    summary->root = (uint32_t)collective->root;
    summary->flags |= collective->uneven ? CALL_UNEVEN : 0;
    const struct span *blocks =
        collective->input_blocks ? collective->input_blocks : collective->output_blocks;
    for (int rank = 0; blocks && !collective_has_private_counts(collective) && rank < operation->team->size;
         rank++) {
        summary->counts = hash_add(summary->counts, blocks[rank].length);
        length += blocks[rank].length;
    }
    summary->count = length >> __builtin_ctzl(type_size(collective->type));
}

/* The block of the input for `rank`, if the output overwrites it. */
static struct span overwritten_input(const struct operation *operation, int rank)
{
    const struct collective *collective = &operation->collective;
    bool overwritten = collective->kind == COLLECTIVE_ALLTOALL ||
                       (collective_reduces(collective->kind) && rank == operation->team->rank);
    return overwritten ? collective_input_for(collective, rank) : (struct span){0, 0};
}

/* An earlier operation may still be writing the input, so the copy is made only when this one begins. */
static bool reserve_copy(struct operation *operation)
{
    size_t length = 0;
    for (int rank = 0; operation->collective.in_place && rank < operation->team->size; rank++)
        length += overwritten_input(operation, rank).length;
    operation->memory = length ? malloc(length) : NULL;
    return operation->memory || !length;
}

enum direction { SAVE, RESTORE };

/* What lies between the blocks is not this operation's. */
static NOINLINE void copy_input(struct operation *operation, enum direction direction)
{
    uint8_t *copy = operation->memory;
    for (int rank = 0; rank < operation->team->size; rank++) {
        struct span block = overwritten_input(operation, rank);
        if (!block.length)
            continue;
        uint8_t *own = (uint8_t *)operation->collective.input + block.offset;
        memcpy(direction == SAVE ? copy : own, direction == SAVE ? own : copy, block.length);
        copy += block.length;
    }
    operation->saved = true;
}

bool team_start_collective(struct team *team, const struct collective *collective, bool uniform, void *owner)
{
    size_t list = collective->uneven ? (size_t)team->size * sizeof(struct span) : 0;
    struct operation *operation = operation_new(team, collective->kind, 2 * list, owner);
    if (!operation)
        return false;
    operation->collective = *collective;
    if (collective->input_blocks)
        operation->collective.input_blocks = memcpy(operation->extra, collective->input_blocks, list);
    if (collective->output_blocks)
        operation->collective.output_blocks =
            memcpy(operation->extra + list, collective->output_blocks, list);
    operation->summary.flags |= uniform ? CALL_UNIFORM : 0;
    if (uniform && !reserve_copy(operation)) {
        operation_free(operation);
        return false;
    }
    summarise(operation);
    operation_submit(operation);
    return true;
}

/* ---- Ending ---- */

void call_describe(const struct call_summary *summary, rh_error *why)
{
    static const char *const kinds[CALL_KINDS] = {"barrier",  "broadcast", "reduce",  "allreduce",
                                                  "gather",   "allgather", "scatter", "reduce-scatter",
                                                  "alltoall", "split",     "admit",   "shrink"};
    unsigned kind = summary->kind;
    bool has_data = kind > COLLECTIVE_BARRIER && kind < COLLECTIVE_KINDS;
    error_append(why, "%s%s", summary->flags & CALL_UNIFORM && kind < COLLECTIVE_KINDS ? "uniform " : "",
                 kind < CALL_KINDS ? kinds[kind] : "?");
    if (has_data && summary->flags & CALL_UNEVEN)
        error_append(why, " of uneven blocks of %s", element_type_name(summary->type));
    else if (has_data)
        error_append(why, " of %" PRIu64 " %s", summary->count, element_type_name(summary->type));
    if (summary->counts)
        error_append(why, " (%" PRIu64 " in all; the counts hash to %04x)", summary->count,
                     (unsigned)(summary->counts & UINT16_MAX));
    if (has_data && collective_reduces(kind))
        error_append(why, " by %s", reduction_name(summary->reduction));
    if (has_data && collective_has_root(kind))
        error_append(why, " with root %u", summary->root);
    if (summary->flags & CALL_BIG_ENDIAN)
        error_append(why, " (big-endian)");
}

static void complete(struct operation *operation, uint64_t number, const rh_error *why)
{
    const struct transport *transport = team_transport(operation->team);
    if (UNLIKELY(why) && operation->saved)
        copy_input(operation, RESTORE);
    if (UNLIKELY(why) && operation->made)
        *operation->made = NULL;
    list_remove(&operation->node);
    transport->complete(transport->user, operation->owner, number, why);
    operation_free(operation);
}

static COLD void fail(struct operation *operation)
{
    const struct team *team = operation->team;
    bool is_shrink = operation->summary.kind == CALL_SHRINK;
    rh_error why;
    error_set(&why, operation->cancelled || team->teams->leaving ? RH_CANCELLED : team->cause.status,
              "team %s: ", team->name);
    if (!is_shrink)
        error_append(&why, "collective %" PRIu64 ", ", operation->number);
    call_describe(&operation->summary, &why);
    error_append(&why, "%s failed: %s", is_shrink ? "" : ",", team->cause.message);
    complete(operation, is_shrink ? 0 : operation->number, &why);
}

static COLD void fail_for_mismatch(struct operation *operation)
{
    rh_error why;
    error_set(&why, RH_MISMATCH, "team %s: the members differ in collective %" PRIu64, operation->team->name,
              operation->number);
    mismatch_describe(operation, &why);
    operation->team->has_result = operation->number;
    complete(operation, operation->number, &why);
}

static NOINLINE void succeed_with_team(struct operation *operation, uint64_t number)
{
    uint64_t id = operation->maker->id(operation);
    struct team *made = id ? operation->maker->make(operation, id) : NULL;
    *operation->made = made ? team_handle(made) : NULL;
    if (made || !id) {
        complete(operation, number, NULL);
        return;
    }
    rh_error why;
    error_no_memory(&why);
    team_renounce(operation->team, id, MEMBER_LEFT, true);
    complete(operation, number, &why);
}

static void succeed(struct operation *operation)
{
    if (UNLIKELY(operation->maker))
        succeed_with_team(operation, operation->number);
    else
        complete(operation, operation->number, NULL);
}

/* ---- After a revocation ---- */

void operation_lacks_memory(struct operation *operation)
{
    lane_note_start(&operation->team->run.lanes[0], RH_ANY_PEER, RH_NO_MEMORY);
}

static COLD void revoke_for_failure(struct operation *operation)
{
    struct team *team = operation->team;
    const struct run *run = &team->run;
    int rank = run->failed_peer == RH_ANY_PEER ? -1 : team_rank_of(team, run->failed_peer);
    team_review_members(team);
    if (rank >= 0 && run->failure == RH_PEER_LEFT)
        team_note_condition(team, rank, MEMBER_LEFT);
    team_revoke_for_loss(team, operation->number);
    if (rank >= 0)
        team_revoke(team, operation->number, "a transfer between members %d and %d failed: %s", team->rank,
                    rank, rh_status_text(run->failure));
    else
        team_revoke(team, operation->number, "member %d failed: %s", team->rank,
                    rh_status_text(run->failure));
}

static COLD void abort_run(struct operation *operation)
{
    struct team *team = operation->team;
    struct draft draft;
    notice_begin(&draft, team, TEAM__KIND__REVOKE);
    for (int rank = 0; rank < team->size; rank++)
        if (run_talks_to(&team->run, rank) && !butterfly_connects(team->run.butterfly, team->rank, rank))
            notice_tell(team, rank, &draft.notice);
    run_stop(&team->run);
    operation->phase = operation->phase == PHASE_COMMITTING ? PHASE_UNCERTAIN : PHASE_ABORTED;
}

uint64_t operation_uncertain_team(const struct team *team)
{
    const struct operation *oldest = operation_oldest(team);
    bool has_result = oldest && (oldest->phase == PHASE_COMMITTING || oldest->phase == PHASE_UNCERTAIN);
    return has_result && oldest->maker ? oldest->maker->id(oldest) : 0;
}

/* True if it has completed. */
static COLD bool settle(struct operation *operation)
{
    struct team *team = operation->team;
    bool is_shrink = operation->summary.kind == CALL_SHRINK;
    bool awaits_decision =
        !team->teams->leaving && (is_shrink ? !operation->cancelled : operation->phase == PHASE_UNCERTAIN);
    if (run_is_busy(&team->run) || (awaits_decision && !team_has_concluded(team)))
        return false;
    uint64_t completed = team->agreement.outcome.completed;
    if (!awaits_decision || team_goes_on_without_us(team) || (!is_shrink && operation->number > completed)) {
        team->shrunk &= !is_shrink;
        fail(operation);
    } else if (is_shrink) {
        succeed_with_team(operation, completed);
    } else {
        succeed(operation);
    }
    return true;
}

/* ---- Running ---- */

void operation_run(struct operation *operation, const struct collective *collective)
{
    run_start(&operation->team->run, collective, operation->signature);
}

static COLD void refuse(struct operation *operation)
{
    struct team *team = operation->team;
    team_revoke_for_loss(team, NOT_REVOKED);
    team_revoke(team, NOT_REVOKED, "member %d has asked to shrink the team", team->rank);
    operation->phase = PHASE_ABORTED;
}

/* A member that is gone by now has not completed this collective, so it is right to fail it. */
static void begin(struct operation *operation)
{
    struct team *team = operation->team;
    if (UNLIKELY(operation->number >= team->revoked_from || team->lost)) {
        refuse(operation);
        return;
    }
    team->entered = operation->number;
    operation->phase = PHASE_WORKING;
    if (UNLIKELY(operation->memory) && !operation->maker)
        copy_input(operation, SAVE);
    operation_run(operation, &operation->collective);
}

/* The run has ended well. True if the operation has completed. */
static bool take_next_step(struct operation *operation)
{
    struct team *team = operation->team;
    bool explains = operation->phase == PHASE_EXCHANGING_COUNTS || operation->phase == PHASE_EXCHANGING_CALLS;
    if (UNLIKELY(team->run.differs || explains)) {
        if (mismatch_continues(operation))
            return false;
        fail_for_mismatch(operation);
        return true;
    }
    if (operation->phase == PHASE_WORKING) {
        if (UNLIKELY(operation->maker) && operation->maker->continues &&
            operation->maker->continues(operation))
            return false;
        team->has_result = operation->number;
        if (operation->summary.flags & CALL_UNIFORM) {
            operation->phase = PHASE_COMMITTING;
            operation_run(operation, &(struct collective){.kind = COLLECTIVE_BARRIER});
            return false;
        }
    }
    succeed(operation);
    return true;
}

/* True if it has completed. */
static bool advance(struct operation *operation)
{
    struct team *team = operation->team;
    const struct run *run = &team->run;
    if (operation->phase == PHASE_QUEUED)
        begin(operation);
    while (operation->phase < PHASE_ABORTED) {
        if (UNLIKELY(run->failure != RH_OK))
            revoke_for_failure(operation);
        if (UNLIKELY(operation->number >= team->revoked_from) &&
            (run_is_busy(run) || run->failure != RH_OK || team_has_concluded(team)))
            abort_run(operation);
        else if (run_is_busy(run))
            return false;
        else if (take_next_step(operation))
            return true;
    }
    return settle(operation);
}

void operations_progress(struct team *team)
{
    for (struct operation *oldest; (oldest = operation_oldest(team)) && advance(oldest);)
        continue;
}
