#include "bootstrap/job_key.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define VALUE_NAME "key"

/* This limits each step after all ranks have joined. Only a stopped rank can use it up. */
enum { STEP_MS = 60000 };

enum { KEY_BYTES = 32 };

static char agreed_key[2 * KEY_BYTES + 1];
static rh_error failure;

bool job_key_has_launcher(void)
{
    return getenv("PMIX_NAMESPACE") || getenv("PMI_FD");
}

/* Its parents belong to another job, whose key no launcher may carry here. */
static bool is_spawned(void)
{
    const char *spawned = getenv("PMI_SPAWNED");
    return getenv("OMPI_PARENT_PORT") || (spawned && strcmp(spawned, "0") != 0);
}

static rh_status fail(rh_error *why, rh_status status, const char *message)
{
    snprintf(why->message, sizeof why->message, "%s", message);
    return why->status = status;
}

/* The settings for the network hold. Those that describe a job are not meant for this one, and it is
 * encrypted even where the endpoints are not. */
static rh_status join(rh_context **rh, rh_error *why)
{
    static const char *const settings[] = {
        "security=auto", "launcher=auto", "membership=closed", "server_keeps=false", NULL,
    };
    return rh_init(&(rh_options){.flags = RH_SURVIVE_ABORT, .settings = settings}, rh, why);
}

static rh_status publish(rh_context *rh, rh_error *why)
{
    uint8_t bytes[KEY_BYTES];
    if (getentropy(bytes, sizeof bytes) != 0)
        return fail(why, RH_SYSTEM, strerror(errno));
    rh_status status = rh_publish(rh, VALUE_NAME, bytes, sizeof bytes);
    explicit_bzero(bytes, sizeof bytes);
    return status == RH_OK ? RH_OK : fail(why, status, rh_status_text(status));
}

static rh_status look_up(rh_context *rh, rh_error *why)
{
    uint8_t bytes[KEY_BYTES];
    rh_result result;
    rh_status status = rh_lookup(rh, 0, VALUE_NAME, bytes, sizeof bytes, STEP_MS, &result);
    if (status != RH_OK)
        return fail(why, status, result.message);
    if (result.length != sizeof bytes)
        return fail(why, RH_PROTOCOL, "rank 0 has sent a key that is too short");
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(&agreed_key[2 * i], 3, "%02x", bytes[i]);
    explicit_bzero(bytes, sizeof bytes);
    return RH_OK;
}

/* The first fence spreads the key, and the second keeps every rank until all have read it. */
static rh_status exchange(rh_error *why)
{
    if (is_spawned())
        return fail(why, RH_DENIED, "a spawned process cannot learn the key of its parents");
    rh_context *rh;
    rh_status status = join(&rh, why);
    if (status != RH_OK)
        return status;
    if (rh_rank(rh) == 0)
        status = publish(rh, why);
    if (status == RH_OK)
        status = rh_fence(rh, STEP_MS, why);
    if (status == RH_OK)
        status = look_up(rh, why);
    if (status == RH_OK)
        status = rh_fence(rh, STEP_MS, why);
    rh_finalize(rh, STEP_MS, NULL);
    return status;
}

static void agree_once(void)
{
    rh_error cause;
    if (exchange(&cause) == RH_OK)
        return;
    failure.status = RH_DENIED;
    snprintf(failure.message, sizeof failure.message,
             "no key is set, and the launcher's ranks could not agree on one: %.700s\n"
             "  that takes one job, in which every rank opens an endpoint and none has a key; otherwise run "
             "`railhead keygen FILE`, and give every process RAILHEAD_KEY_FILE=FILE",
             cause.message);
}

rh_status job_key_agree(const char **key, rh_error *why)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, agree_once);
    *key = agreed_key;
    *why = failure;
    return failure.status;
}
