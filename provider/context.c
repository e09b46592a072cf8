#include "context.h"

#include "job_key.h"

#include <inttypes.h>
#include <rdma/providers/fi_log.h>
#include <stdio.h>
#include <stdlib.h>

/* Only a peer that is stopped can use it up: one without a path ends at timeouts.peer. */
enum { LEAVING_MS = 60000 };

void context_define_parameters(void)
{
    fi_param_define(&provider, "report", FI_PARAM_BOOL,
                    "Write each endpoint's counters to stderr when it is closed (default: no)");
}

static long launcher_rank(void)
{
    static const char *const variables[] = {"PMIX_RANK", "PMI_RANK", "RAILHEAD_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < count_of(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            return strtol(value, NULL, 10);
    }
    return -1;
}

static rh_status start(const struct name *name, const char *key, rh_context **rh, rh_error *why)
{
    char job[NAME_JOB_MAX];
    char settings[2][256];
    name_job(name, job);
    snprintf(settings[0], sizeof settings[0], "job=%s", job);
    snprintf(settings[1], sizeof settings[1], "key=%s", key ? key : "");
    const rh_options options = {
        .flags = RH_NO_JOB | RH_NEED_JOB_KEY,
        .settings = (const char *[]){settings[0], key ? settings[1] : NULL, NULL},
    };
    return rh_init(&options, rh, why);
}

int context_open(rh_context **rh, struct name *name)
{
    if (!name_invent(name, launcher_rank()))
        return -errno;
    rh_error why;
    rh_status status = start(name, NULL, rh, &why);
    const char *key;
    if (status == RH_DENIED && job_key_has_launcher() && job_key_agree(&key, &why) == RH_OK)
        status = start(name, key, rh, &why);
    if (status != RH_OK) {
        fprintf(stderr, PROVIDER_NAME ": cannot open an endpoint: %s\n", why.message);
        return status == RH_DENIED ? -FI_ENOKEY : -provider_errno(status);
    }
    if (name_add_addresses(name, rh_uri(*rh)))
        return 0;
    fprintf(stderr, PROVIDER_NAME ": no address of %s fits in an endpoint's name; advertise a shorter one\n",
            rh_uri(*rh));
    rh_finalize(*rh, 0, NULL);
    return -FI_EADDRNOTAVAIL;
}

/* One line of JSON, in one write, since all ranks share stderr. */
static void report(rh_context *rh)
{
    rh_counters counters;
    char *line = NULL;
    size_t length;
    FILE *out =
        rh_peer_counters(rh, RH_ALL_PEERS, &counters) == RH_OK ? open_memstream(&line, &length) : NULL;
    if (!out)
        return;
    fprintf(out,
            "{\"railhead\": \"%s\", \"messages_sent\": %" PRIu64 ", \"messages_received\": %" PRIu64
            ", \"puts\": %" PRIu64 ", \"gets\": %" PRIu64 ", \"atomics\": %" PRIu64
            ", \"rails_opened\": %" PRIu64 ", \"rails_failed\": %" PRIu64 ", \"frames_resent\": %" PRIu64
            ", \"bytes_sent\": %" PRIu64,
            rh_name(rh), counters.messages_sent, counters.messages_received, counters.puts, counters.gets,
            counters.atomics, counters.rails_opened, counters.rails_failed, counters.frames_resent,
            counters.bytes_sent);
    char interface[RH_INTERFACE_MAX];
    for (size_t i = 0; rh_interface_counters(rh, i, interface, &counters) == RH_OK; i++)
        fprintf(out, ", \"bytes_sent_by_%s\": %" PRIu64, interface, counters.bytes_sent);
    fputs("}\n", out);
    if (!fclose(out))
        fputs(line, stderr);
    free(line);
}

void context_close(rh_context *rh)
{
    int wanted = 0;
    if (!fi_param_get_bool(&provider, "report", &wanted) && wanted)
        report(rh);
    rh_error why;
    rh_status status = rh_finalize(rh, LEAVING_MS, &why);

    /* No queue is left to take an entry. A peer that has closed, though, wanted nothing more. */
    if (status == RH_PEER_LEFT)
        FI_WARN(&provider, FI_LOG_EP_CTRL, "%s\n", why.message);
    else if (status != RH_OK)
        fprintf(stderr, PROVIDER_NAME ": closing an endpoint: %s\n", why.message);
}
