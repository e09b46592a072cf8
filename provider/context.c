#include "context.h"

#include "bootstrap/job_key.h"

#include <inttypes.h>
#include <rdma/providers/fi_log.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void context_define_parameters(void)
{
    fi_param_define(&provider, "report", FI_PARAM_BOOL,
                    "Write each endpoint's counters to stderr when it is closed (default: no)");
    fi_param_define(&provider, "yield", FI_PARAM_BOOL,
                    "Yield the processor when a completion queue is polled in vain (default: no)");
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

static rh_status context_init(const struct name *name, const struct name *source, const char *key,
                              rh_context **rh, rh_error *why)
{
    enum { SETTINGS_MAX = 4, SETTING_MAX = 256 };
    char texts[SETTINGS_MAX][SETTING_MAX];
    char job[NAME_JOB_MAX];
    struct name_location location;
    name_job(name, job);
    if (!name_location(source, 0, &location))
        location = (struct name_location){.is_wildcard = true};
    const char *host = location.host;

    size_t count = 0;
    snprintf(texts[count++], SETTING_MAX, "job=%s", job);
    if (key)
        snprintf(texts[count++], SETTING_MAX, "key=%s", key);
    if (!location.is_wildcard)
        snprintf(texts[count++], SETTING_MAX, "network.include=%.*s/%d", (int)strcspn(host, "%"), host,
                 strchr(host, ':') ? 128 : 32);
    if (location.port)
        snprintf(texts[count++], SETTING_MAX, "network.ports=%u", location.port);
    const char *settings[SETTINGS_MAX + 1] = {0};
    for (size_t i = 0; i < count; i++)
        settings[i] = texts[i];
    return rh_init(&(rh_options){.flags = RH_NO_JOB | RH_NEED_JOB_KEY, .settings = settings}, rh, why);
}

int context_open(const struct name *source, rh_context **rh, struct name *name)
{
    if (!name_generate(name, launcher_rank()))
        return -errno;
    rh_error why;
    rh_status status = context_init(name, source, NULL, rh, &why);
    const char *key;
    if (status == RH_DENIED && job_key_has_launcher() && job_key_agree(&key, &why) == RH_OK)
        status = context_init(name, source, key, rh, &why);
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

/* The variable holds the abstract name of a datagram socket, which gets the endpoint's URI. */
void context_announce(const struct name *name)
{
    const char *listener = getenv("RH_ENDPOINT_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char uri[NAME_URI_MAX];
    if (!listener || strlen(listener) >= sizeof address.sun_path || !name_uri(name, uri))
        return;
    const char *end = mempcpy(address.sun_path + 1, listener, strlen(listener));
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    TEMP_FAILURE_RETRY(
        sendto(fd, uri, strlen(uri), 0, (struct sockaddr *)&address, (socklen_t)(end - (char *)&address)));
    close(fd);
}

/* Prints one line of JSON in one write, since all ranks share stderr. */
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
    for (size_t i = 0; rh_interface_counters(rh, i, interface, &counters) == RH_OK; i++) {
        fputs(", \"bytes_sent_by_", out);
        for (const unsigned char *at = (unsigned char *)interface; *at; at++)
            fprintf(out, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
        fprintf(out, "\": %" PRIu64, counters.bytes_sent);
    }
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
    rh_status status = rh_finalize(rh, CONTEXT_CLOSE_TIMEOUT_MS, &why);

    /* No queue is left to take an entry. A peer that has closed, though, wanted nothing more. */
    if (status == RH_PEER_LEFT)
        FI_WARN(&provider, FI_LOG_EP_CTRL, "%s\n", why.message);
    else if (status != RH_OK)
        fprintf(stderr, PROVIDER_NAME ": closing an endpoint: %s\n", why.message);
}
