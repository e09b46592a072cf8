#include "oob/bootstrap/root_info.h"

#include "base/cursor.h"
#include "base/error.h"
#include "base/hex.h"
#include "oob/auth/handshake.h"
#include "oob/bootstrap/key_tree.h"

#include <stdlib.h>
#include <string.h>

enum { TEXT_MAX = 16384, INTRODUCTION_BYTES = 8 + PUBLIC_KEY_BYTES };

enum intent { INTENT_KEY_OF_RUN, INTENT_LASTING_KEY, INTENT_FAILURE };

/* What a rank shares in the first round. Of the intent and the text, only rank 0's count. */
struct introduction {
    enum intent intent;
    size_t text_length;
    uint8_t public_key[PUBLIC_KEY_BYTES];
};

struct invitation {
    struct plan *plan;
    struct round round;
    struct introduction root;
    struct key_pair *key_pair;
    uint8_t secret[KEY_TREE_SECRET_BYTES]; /* this rank's in the key tree, and in the end the root's */
    struct {
        struct key_tree_branch branch;
        char text[TEXT_MAX + 1]; /* only rank 0's has one */
    } part;                      /* what a rank shares in the second round */
};

/* The user's own key may be missing on other hosts, so it serves only a job that must also meet a server. */
static bool has_lasting_key(const struct settings *settings)
{
    return settings->key && (!settings->key_is_installed || settings->server);
}

static rh_status set_key(struct plan *plan, const uint8_t secret[KEY_TREE_SECRET_BYTES], rh_error *why)
{
    plan->key = malloc(2 * KEY_TREE_SECRET_BYTES + 1);
    if (!plan->key)
        return error_no_memory(why);
    hex_encode(secret, KEY_TREE_SECRET_BYTES, plan->key);
    return RH_OK;
}

rh_status invitation_prepare(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    if (has_lasting_key(surroundings->settings))
        return RH_OK;
    uint8_t bytes[KEY_TREE_SECRET_BYTES];
    int error = surroundings->platform->calls->random(surroundings->platform, bytes, sizeof bytes);
    if (error)
        return error_set_errno(why, -error, "cannot make a key");
    rh_status status = set_key(plan, bytes, why);
    explicit_bzero(bytes, sizeof bytes);
    return status;
}

/* ---- The first round ---- */

static rh_status share_introduction(struct invitation *invitation, enum intent intent, rh_error *why)
{
    struct plan *plan = invitation->plan;
    uint8_t bytes[INTRODUCTION_BYTES];
    struct cursor cursor = cursor_over(bytes, sizeof bytes);
    cursor_put(&cursor, PROTOCOL_VERSION, 1);
    cursor_put(&cursor, (uint64_t)plan->rank, 4);
    cursor_put(&cursor, intent, 1);
    cursor_put(&cursor, strlen(invitation->part.text), 2);
    invitation->key_pair = key_pair_new(cursor.at);
    invitation->round.capacity = sizeof bytes;
    return invitation->key_pair ? plan->way->share(plan, &invitation->round, bytes, sizeof bytes, why)
                                : error_no_memory(why);
}

static rh_status fetch_introduction(struct invitation *invitation, int rank,
                                    struct introduction *introduction, rh_error *why)
{
    uint8_t bytes[INTRODUCTION_BYTES];
    rh_error cause;
    rh_status status =
        invitation->plan->way->fetch(invitation->plan, &invitation->round, rank, bytes, sizeof bytes, &cause);
    if (status != RH_OK)
        return error_set(why, status,
                         "cannot get rank %d's public key: %s; it may speak protocol version 1, "
                         "and this process speaks version %d",
                         rank, cause.message, PROTOCOL_VERSION);
    struct cursor cursor = cursor_over(bytes, sizeof bytes);
    unsigned version = (unsigned)cursor_get(&cursor, 1);
    uint64_t sender = cursor_get(&cursor, 4);
    introduction->intent = (enum intent)cursor_get(&cursor, 1);
    introduction->text_length = cursor_get(&cursor, 2);
    cursor_get_bytes(&cursor, introduction->public_key, PUBLIC_KEY_BYTES);
    if (!version || sender != (uint64_t)rank || introduction->text_length > TEXT_MAX)
        return error_set(why, RH_INVALID, "the all-gather did not put rank %d's bytes in their place", rank);
    if (version != PROTOCOL_VERSION)
        return error_set(why, RH_PROTOCOL,
                         "rank %d speaks protocol version %u, and this process speaks version %d", rank,
                         version, PROTOCOL_VERSION);
    return RH_OK;
}

static rh_status agree_with(struct invitation *invitation, int rank, uint8_t secret[KEY_TREE_SECRET_BYTES],
                            rh_error *why)
{
    struct introduction other = {0};
    rh_status status = fetch_introduction(invitation, rank, &other, why);
    if (status == RH_OK && !key_pair_derive(invitation->key_pair, other.public_key, secret))
        return error_set(why, RH_PROTOCOL, "cannot use rank %d's public key", rank);
    return status;
}

static rh_status make_branch(struct invitation *invitation, rh_error *why)
{
    const struct plan *plan = invitation->plan;
    rh_status status = RH_OK;
    if (plan->rank == 0)
        hex_decode(plan->key, invitation->secret, sizeof invitation->secret);
    else
        status = agree_with(invitation, key_tree_parent(plan->rank), invitation->secret, why);

    int first = key_tree_first_child(plan->rank);
    for (int child = first; child < MIN(first + KEY_TREE_RADIX, plan->size) && status == RH_OK; child++) {
        uint8_t secret[KEY_TREE_SECRET_BYTES];
        status = agree_with(invitation, child, secret, why);
        if (status == RH_OK && !key_tree_wrap(&invitation->part.branch, child, secret, invitation->secret))
            status = error_no_memory(why);
        explicit_bzero(secret, sizeof secret);
    }
    return status;
}

/* ---- The second round ---- */

static rh_status share_part(struct invitation *invitation, rh_error *why)
{
    struct plan *plan = invitation->plan;
    struct round *round = &invitation->round;
    size_t branch = sizeof invitation->part.branch;
    free(round->gathered);
    *round = (struct round){round->number + 1, branch + invitation->root.text_length, round->deadline, NULL};
    rh_status status =
        plan->way->share(plan, round, &invitation->part, plan->rank ? branch : round->capacity, why);
    return status == RH_OK ? plan->way->fetch(plan, round, 0, &invitation->part, round->capacity, why)
                           : status;
}

static rh_status climb_to_root(struct invitation *invitation, rh_error *why)
{
    struct plan *plan = invitation->plan;
    for (int rank = plan->rank; rank > 0; rank = key_tree_parent(rank)) {
        struct key_tree_branch branch;
        rh_status status =
            plan->way->fetch(plan, &invitation->round, key_tree_parent(rank), &branch, sizeof branch, why);
        if (status != RH_OK)
            return status;
        if (!key_tree_unwrap(&branch, rank, invitation->secret))
            return error_set(why, RH_PROTOCOL, "what rank %d has shared does not lead to the job's key",
                             key_tree_parent(rank));
    }
    return RH_OK;
}

static rh_status converse(struct invitation *invitation, enum intent intent, rh_error *why)
{
    rh_status status = share_introduction(invitation, intent, why);
    if (status == RH_OK)
        status = fetch_introduction(invitation, 0, &invitation->root, why);
    if (status == RH_OK && invitation->plan->rank == 0 && invitation->root.intent != intent)
        status = error_set(why, RH_INVALID, "the all-gather has changed this rank's own bytes");
    bool makes_key = invitation->root.intent == INTENT_KEY_OF_RUN;
    if (status == RH_OK && makes_key)
        status = make_branch(invitation, why);
    if (status == RH_OK)
        status = share_part(invitation, why);
    return status == RH_OK && makes_key ? climb_to_root(invitation, why) : status;
}

/* ---- What the other ranks make of it ---- */

static rh_status take_key(const struct settings *settings, const struct invitation *invitation, rh_error *why)
{
    struct plan *plan = invitation->plan;
    free(plan->key);
    plan->key = NULL;
    if (invitation->root.intent == INTENT_KEY_OF_RUN)
        return set_key(plan, invitation->secret, why);
    if (!settings->key && settings->security != SECURITY_NONE)
        return error_set(
            why, RH_BAD_CONFIG,
            "%s.%d: rank 0 was given a key, but this rank was not; give all ranks a key_file (mpirun "
            "needs -x to pass a variable on), or none",
            plan->job, plan->rank);
    return RH_OK;
}

static rh_status accept_invitation(const struct settings *settings, const struct invitation *invitation,
                                   rh_error *why)
{
    struct plan *plan = invitation->plan;
    const char *text = invitation->part.text;
    if (invitation->root.intent == INTENT_FAILURE)
        return error_set(why, RH_PEER_LOST, "%s.%d: rank 0 cannot start: %s", plan->job, plan->rank, text);
    rh_status status = uri_parse(text, &plan->root, why);
    if (status == RH_OK && strcmp(plan->root->job, plan->job) != 0)
        return error_set(why, RH_BAD_CONFIG,
                         "%s.%d: rank 0 calls the job %s; give all ranks one `job`, or none", plan->job,
                         plan->rank, plan->root->job);
    return status == RH_OK ? take_key(settings, invitation, why) : status;
}

rh_status invitation_pass(const struct surroundings *surroundings, struct plan *plan, const char *uri,
                          rh_error *why)
{
    const struct settings *settings = surroundings->settings;
    struct invitation invitation = {.plan = plan, .round.deadline = clock_now() + settings->timeouts.start};
    if (plan->rank == 0)
        text_copy(invitation.part.text, sizeof invitation.part.text, uri ? uri : why->message);
    enum intent intent = plan->key ? INTENT_KEY_OF_RUN : INTENT_LASTING_KEY;
    rh_error trouble = {0};
    rh_status status = converse(&invitation, uri ? intent : INTENT_FAILURE, &trouble);
    if (!uri)
        status = why->status;
    else if (status == RH_TIMEOUT)
        status = error_set(why, RH_PEER_UNREACHABLE, "%s.%d on %s: the job did not start within %g s: %s",
                           plan->job, plan->rank, surroundings->platform->host.name,
                           clock_seconds(settings->timeouts.start), trouble.message);
    else if (status != RH_OK)
        error_set(why, status, "%s.%d on %s: %s", plan->job, plan->rank, surroundings->platform->host.name,
                  trouble.message);
    else if (plan->rank != 0)
        status = accept_invitation(settings, &invitation, why);
    key_pair_free(invitation.key_pair);
    free(invitation.round.gathered);
    explicit_bzero(invitation.secret, sizeof invitation.secret);
    return status;
}
