#include "oob/bootstrap/invitation.h"

#include "base/error.h"
#include "base/hex.h"

#include <stdlib.h>
#include <string.h>

enum { KEY_BYTES = 32 };

/* The user's own key may be missing on other hosts, so it serves only a job that must also meet a server. */
static bool has_lasting_key(const struct settings *settings)
{
    return settings->key && (!settings->key_is_installed || settings->server);
}

rh_status invitation_prepare(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    if (has_lasting_key(surroundings->settings))
        return RH_OK;
    uint8_t bytes[KEY_BYTES];
    int error = surroundings->platform->calls->random(surroundings->platform, bytes, sizeof bytes);
    if (error)
        return error_set_errno(why, -error, "cannot make a key");
    plan->key = malloc(2 * KEY_BYTES + 1);
    if (plan->key)
        hex_encode(bytes, sizeof bytes, plan->key);
    explicit_bzero(bytes, sizeof bytes);
    return plan->key ? RH_OK : error_no_memory(why);
}

static char *compose(const struct plan *plan, const char *uri, const rh_error *failure)
{
    struct text text = {0};
    if (uri)
        text_add(&text, "%s %s", plan->key ? plan->key : "-", uri);
    else
        text_add(&text, "! %s", failure->message);
    return text_finish(&text);
}

static rh_status take_key(const struct settings *settings, const char *key, struct plan *plan, rh_error *why)
{
    bool lasting = !strcmp(key, "-");
    free(plan->key);
    plan->key = lasting ? NULL : strdup(key);
    if (lasting && !settings->key && settings->security != SECURITY_NONE)
        return error_set(why, RH_BAD_CONFIG,
                         "%s.%d: rank 0 was given a key, but this rank was not; give it to all ranks (mpirun "
                         "needs -x to pass a variable on), or to none",
                         plan->job, plan->rank);
    return lasting || plan->key ? RH_OK : error_no_memory(why);
}

static rh_status accept_invitation(const struct settings *settings, char *text, struct plan *plan,
                                   rh_error *why)
{
    char *rest = strchr(text, ' ');
    if (!rest || rest == text)
        return error_set(why, RH_PROTOCOL, "%s.%d: what rank 0 has sent holds no address", plan->job,
                         plan->rank);
    *rest++ = '\0';
    if (!strcmp(text, "!"))
        return error_set(why, RH_PEER_LOST, "%s.%d: rank 0 cannot start: %s", plan->job, plan->rank, rest);
    rh_status status = uri_parse(rest, &plan->root, why);
    if (status == RH_OK && strcmp(plan->root->job, plan->job) != 0)
        return error_set(why, RH_BAD_CONFIG,
                         "%s.%d: rank 0 calls the job %s; give all ranks one `job`, or none", plan->job,
                         plan->rank, plan->root->job);
    return status == RH_OK ? take_key(settings, text, plan, why) : status;
}

rh_status invitation_pass(const struct surroundings *surroundings, struct plan *plan, const char *uri,
                          rh_error *why)
{
    const struct settings *settings = surroundings->settings;
    char *text = plan->rank == 0 ? compose(plan, uri, why) : NULL;
    if (plan->rank == 0 && !text)
        return error_no_memory(why);
    nanos deadline = clock_now() + settings->timeouts.start;
    rh_error trouble = {0};
    rh_status status = plan->way->broadcast(plan, deadline, &text, &trouble);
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
        status = accept_invitation(settings, text, plan, why);
    free(text);
    return status;
}
