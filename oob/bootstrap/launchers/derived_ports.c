#include "oob/bootstrap/launchers/derived_ports.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Below the ports that torchrun, Kubernetes and the kernel hand out. */
enum { FIRST_PORT = 20000, WINDOWS = 2000, WINDOW_PORTS = 4, PORTS_OF_RANGE = 8 };

/* Ranks on different builds must agree, so this never changes. Launches whose numbers are near get different
 * windows. */
static unsigned window_of(const char *launch)
{
    unsigned window = 0;
    for (; *launch; launch++)
        window = (window * 31 + (unsigned char)*launch) % WINDOWS;
    return window;
}

/* Other ranks fill a range from the bottom, so its top is left for roots. */
static struct port_range ports_of(const struct settings *settings, const char *launch)
{
    struct port_range range = settings->network.ports;
    if (range.first)
        return (struct port_range){(uint16_t)MAX(range.first, range.last - PORTS_OF_RANGE + 1), range.last};
    unsigned first = FIRST_PORT + window_of(launch) * WINDOW_PORTS;
    return (struct port_range){(uint16_t)first, (uint16_t)(first + WINDOW_PORTS - 1)};
}

static rh_status make_uri(const char *host, struct port_range ports, struct uri **uri, rh_error *why)
{
    struct text text = {0};
    for (unsigned port = ports.first; port <= ports.last; port++)
        uri_add_location(&text, host, (uint16_t)port);
    char *finished = text_finish(&text);
    rh_status status = finished ? uri_parse(finished, uri, NULL) : RH_NO_MEMORY;
    free(finished);
    if (status == RH_INVALID)
        return error_set(why, RH_BAD_CONFIG, "the launcher puts rank 0 on \"%.80s\", which is no host's name",
                         host);
    return status == RH_OK ? RH_OK : error_no_memory(why);
}

rh_status derived_ports_prepare(const struct settings *settings, const char *host, const char *kind,
                                const char *launch, struct job_info *info, rh_error *why)
{
    char ending[JOB_NAME_MAX / 2];
    int length = snprintf(ending, sizeof ending, "%s%.20s", *launch ? "-" : "", launch);
    if (info->serial)
        snprintf(ending + length, sizeof ending - (size_t)length, "-%u", info->serial);
    snprintf(info->job, sizeof info->job, "%.*s%s", JOB_NAME_MAX - (int)strlen(ending),
             settings->job ? settings->job : kind, ending);
    if (job_name_check(info->job, why) != RH_OK)
        return error_set(why, RH_BAD_CONFIG, "the launcher's variables make \"%s\" of the job's name",
                         info->job);

    struct port_range ports = ports_of(settings, ending);
    if (info->rank == 0)
        info->ports = ports;
    return make_uri(info->local ? "127.0.0.1" : host, ports, info->rank ? &info->root : &info->own, why);
}
