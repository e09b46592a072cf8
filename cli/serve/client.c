#include "cli/serve/client.h"

#include "base/random.h"
#include "oob/oob.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int timeout_ms(const struct client_options *options)
{
    return (int)MIN(1000 * command_seconds("--timeout", options->timeout), INT32_MAX);
}

const char *client_check_name(const char *name)
{
    if (!name || !*name || strlen(name) > OOB_VALUE_NAME_MAX)
        command_misused("give a NAME of 1 to %d bytes", OOB_VALUE_NAME_MAX);
    return name;
}

/* The settings may be those of a service, whose ports are taken. */
rh_context *client_open(struct client_options *options, bool keeps)
{
    options->timeout = options->timeout ? options->timeout : "10";
    timeout_ms(options);
    uint64_t unique;
    command_require(random_fill(&unique, sizeof unique) ? RH_OK : RH_SYSTEM, "cannot get random numbers");
    char *job = command_format("job=" TOOL_JOB_PREFIX "%" PRIx64, unique);
    char *server = command_format("server=%s", options->server ? options->server : "");
    const char *settings[] = {job, server, keeps ? "server_keeps=true" : "server_keeps=false", NULL};
    rh_options all = {.flags = RH_NO_JOB,
                      .file = options->file,
                      .yaml = "{network: {ports: any, advertise: []}, metrics: {ports: none}}",
                      .settings = settings};
    rh_context *rh;
    rh_error why;
    command_require(rh_init(&all, &rh, &why), why.message);
    free(server);
    free(job);
    return rh;
}

rh_status client_finish(rh_context *rh, const struct client_options *options, rh_request *request, bool waits,
                        rh_result *result)
{
    if (result->status == RH_OK)
        rh_wait(rh, request, timeout_ms(options), result);
    if (result->status == RH_TIMEOUT && !waits) {
        const char *details = strchr(result->message, '\n');
        char message[RH_DIAGNOSIS_MAX];
        snprintf(message, sizeof message, "no answer from the server within %s s%s", options->timeout,
                 details ? details : "");
        memcpy(result->message, message, sizeof message);
    }
    return result->status;
}

int client_report(const rh_result *result)
{
    return command_fail("%s", *result->message ? result->message : rh_status_text(result->status));
}
