/* An indexed Job. Its pods are called JOB-INDEX, and with a headless Service as their subdomain, the
 * cluster's DNS comes to know them as JOB-INDEX.SERVICE.NAMESPACE.svc and so on. Nothing tells a pod the
 * Job's size. */
#include "base/error.h"
#include "oob/bootstrap/launcher.h"
#include "oob/bootstrap/rendezvous.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

static rh_status identify(struct plan *plan, rh_error *why)
{
    plan->spans_hosts = true;
    return launcher_read_place("JOB_COMPLETION_INDEX", NULL, plan, why);
}

/* The kubelet writes a pod's full name into its /etc/hosts, so this does not wait for the DNS. */
static void find_full_name(const char *host, char name[HOST_NAME_LENGTH_MAX + 1])
{
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_flags = AI_CANONNAME}, &found);
    text_copy(name, HOST_NAME_LENGTH_MAX + 1, !failure && found->ai_canonname ? found->ai_canonname : host);
    if (!failure)
        freeaddrinfo(found);
}

static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    if (!plan->size)
        return error_set(
            why, RH_BAD_CONFIG,
            "JOB_COMPLETION_INDEX=%d says that this process is one of several; set RAILHEAD_SIZE "
            "to the Job's completions, or to 1 to run alone",
            plan->rank);
    char name[HOST_NAME_LENGTH_MAX + 1];
    find_full_name(surroundings->platform->host.name, name);
    char index[16];
    snprintf(index, sizeof index, "-%d.", plan->rank);
    char *suffix = strstr(name, index);
    if (!suffix || strchr(name, '.') < suffix)
        return error_set(why, RH_BAD_CONFIG,
                         "this pod is called %s, from which rank 0's name does not follow; give the pods a "
                         "headless Service as their subdomain, or set RAILHEAD_ROOT=host:port",
                         name);
    *suffix = '\0';
    char root[HOST_NAME_LENGTH_MAX + 1];
    snprintf(root, sizeof root, "%s-0.%s", name, suffix + strlen(index));
    return rendezvous_plan(surroundings->settings, root, name, "", plan, why);
}

const struct bootstrap bootstrap_kubernetes = {.needs_key = true, .identify = identify, .plan = make_plan};
