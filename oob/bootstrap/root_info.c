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

struct root_info {
    struct job_info *info;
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
    return settings->key && (!settings->key_is_installed || settings->server.count);
}

static rh_status set_key(struct job_info *info, const uint8_t secret[KEY_TREE_SECRET_BYTES], rh_error *why)
{
    info->key = malloc(2 * KEY_TREE_SECRET_BYTES + 1);
    if (!info->key)
        return error_no_memory(why);
    hex_encode(secret, KEY_TREE_SECRET_BYTES, info->key);
    return RH_OK;
}

rh_status root_info_prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    if (has_lasting_key(env->settings))
        return RH_OK;
    uint8_t bytes[KEY_TREE_SECRET_BYTES];
    int error = env->platform->calls->random(env->platform, bytes, sizeof bytes);
    if (error)
        return error_set_errno(why, -error, "cannot make a key");
    rh_status status = set_key(info, bytes, why);
    explicit_bzero(bytes, sizeof bytes);
    return status;
}

/* ---- The first round ---- */

static rh_status share_introduction(struct root_info *self, enum intent intent, rh_error *why)
{
    struct job_info *info = self->info;
    uint8_t bytes[INTRODUCTION_BYTES];
    struct cursor cursor = cursor_over(bytes, sizeof bytes);
    cursor_put(&cursor, PROTOCOL_VERSION, 1);
    cursor_put(&cursor, (uint64_t)info->rank, 4);
    cursor_put(&cursor, intent, 1);
    cursor_put(&cursor, strlen(self->part.text), 2);
    self->key_pair = key_pair_new(cursor.at);
    self->round.capacity = sizeof bytes;
    return self->key_pair ? info->method->share(info, &self->round, bytes, sizeof bytes, why)
                          : error_no_memory(why);
}

static rh_status fetch_introduction(struct root_info *self, int rank, struct introduction *introduction,
                                    rh_error *why)
{
    uint8_t bytes[INTRODUCTION_BYTES];
    rh_error cause;
    rh_status status = self->info->method->fetch(self->info, &self->round, rank, bytes, sizeof bytes, &cause);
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

static rh_status agree_with(struct root_info *self, int rank, uint8_t secret[KEY_TREE_SECRET_BYTES],
                            rh_error *why)
{
    struct introduction other = {0};
    rh_status status = fetch_introduction(self, rank, &other, why);
    if (status == RH_OK && !key_pair_derive(self->key_pair, other.public_key, secret))
        return error_set(why, RH_PROTOCOL, "cannot use rank %d's public key", rank);
    return status;
}

static rh_status make_branch(struct root_info *self, rh_error *why)
{
    const struct job_info *info = self->info;
    rh_status status = RH_OK;
    if (info->rank == 0)
        hex_decode(info->key, self->secret, sizeof self->secret);
    else
        status = agree_with(self, key_tree_parent(info->rank), self->secret, why);

    int first = key_tree_first_child(info->rank);
    for (int child = first; child < MIN(first + KEY_TREE_RADIX, info->size) && status == RH_OK; child++) {
        uint8_t secret[KEY_TREE_SECRET_BYTES];
        status = agree_with(self, child, secret, why);
        if (status == RH_OK && !key_tree_wrap(&self->part.branch, child, secret, self->secret))
            status = error_no_memory(why);
        explicit_bzero(secret, sizeof secret);
    }
    return status;
}

/* ---- The second round ---- */

static rh_status share_part(struct root_info *self, rh_error *why)
{
    struct job_info *info = self->info;
    struct round *round = &self->round;
    size_t branch = sizeof self->part.branch;
    free(round->gathered);
    *round = (struct round){round->number + 1, branch + self->root.text_length, round->deadline, NULL};
    rh_status status =
        info->method->share(info, round, &self->part, info->rank ? branch : round->capacity, why);
    return status == RH_OK ? info->method->fetch(info, round, 0, &self->part, round->capacity, why) : status;
}

static rh_status climb_to_root(struct root_info *self, rh_error *why)
{
    struct job_info *info = self->info;
    for (int rank = info->rank; rank > 0; rank = key_tree_parent(rank)) {
        struct key_tree_branch branch;
        rh_status status =
            info->method->fetch(info, &self->round, key_tree_parent(rank), &branch, sizeof branch, why);
        if (status != RH_OK)
            return status;
        if (!key_tree_unwrap(&branch, rank, self->secret))
            return error_set(why, RH_PROTOCOL, "what rank %d has shared does not lead to the job's key",
                             key_tree_parent(rank));
    }
    return RH_OK;
}

static rh_status converse(struct root_info *self, enum intent intent, rh_error *why)
{
    rh_status status = share_introduction(self, intent, why);
    if (status == RH_OK)
        status = fetch_introduction(self, 0, &self->root, why);
    if (status == RH_OK && self->info->rank == 0 && self->root.intent != intent)
        status = error_set(why, RH_INVALID, "the all-gather has changed this rank's own bytes");
    bool makes_key = self->root.intent == INTENT_KEY_OF_RUN;
    if (status == RH_OK && makes_key)
        status = make_branch(self, why);
    if (status == RH_OK)
        status = share_part(self, why);
    return status == RH_OK && makes_key ? climb_to_root(self, why) : status;
}

/* ---- What the other ranks make of it ---- */

static rh_status take_key(const struct settings *settings, const struct root_info *self, rh_error *why)
{
    struct job_info *info = self->info;
    free(info->key);
    info->key = NULL;
    if (self->root.intent == INTENT_KEY_OF_RUN)
        return set_key(info, self->secret, why);
    if (!settings->key && settings->security != SECURITY_NONE)
        return error_set(
            why, RH_BAD_CONFIG,
            "%s.%d: rank 0 was given a key, but this rank was not; give all ranks a key_file (mpirun "
            "needs -x to pass a variable on), or none",
            info->job, info->rank);
    return RH_OK;
}

static rh_status accept_root_info(const struct settings *settings, const struct root_info *self,
                                  rh_error *why)
{
    struct job_info *info = self->info;
    const char *text = self->part.text;
    if (self->root.intent == INTENT_FAILURE)
        return error_set(why, RH_PEER_LOST, "%s.%d: rank 0 cannot start: %s", info->job, info->rank, text);
    rh_status status = uri_parse(text, &info->root, why);
    if (status == RH_OK && strcmp(info->root->job, info->job) != 0)
        return error_set(why, RH_BAD_CONFIG,
                         "%s.%d: rank 0 calls the job %s; give all ranks one `job`, or none", info->job,
                         info->rank, info->root->job);
    return status == RH_OK ? take_key(settings, self, why) : status;
}

rh_status root_info_pass(const struct bootstrap_env *env, struct job_info *info, const char *uri,
                         rh_error *why)
{
    const struct settings *settings = env->settings;
    struct root_info self = {.info = info, .round.deadline = clock_now() + settings->timeouts.start};
    if (info->rank == 0)
        text_copy(self.part.text, sizeof self.part.text, uri ? uri : why->message);
    enum intent intent = info->key ? INTENT_KEY_OF_RUN : INTENT_LASTING_KEY;
    rh_error trouble = {0};
    rh_status status = converse(&self, uri ? intent : INTENT_FAILURE, &trouble);
    if (!uri)
        status = why->status;
    else if (status == RH_TIMEOUT)
        status = error_set(why, RH_PEER_UNREACHABLE, "%s.%d on %s: the job did not start within %g s: %s",
                           info->job, info->rank, env->platform->host.name,
                           clock_seconds(settings->timeouts.start), trouble.message);
    else if (status != RH_OK)
        error_set(why, status, "%s.%d on %s: %s", info->job, info->rank, env->platform->host.name,
                  trouble.message);
    else if (info->rank != 0)
        status = accept_root_info(settings, &self, why);
    key_pair_free(self.key_pair);
    free(self.round.gathered);
    explicit_bzero(self.secret, sizeof self.secret);
    return status;
}
