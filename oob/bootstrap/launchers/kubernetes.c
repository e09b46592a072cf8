/* This method starts a job as an indexed Kubernetes Job. Its pods are called JOB-INDEX, and with a headless
 * Service as their subdomain, the cluster's DNS comes to know them as JOB-INDEX.SERVICE.NAMESPACE.svc and so
 * on. Nothing tells a pod the Job's size.
 *
 * A JobSet makes several such Jobs of one template, and calls them SET-TEMPLATE-REPLICA. They form one job if
 * the manifest passes the replica's number and their count on as variables. */
#include "base/error.h"
#include "oob/bootstrap/launchers/derived_ports.h"
#include "oob/bootstrap/launchers/launcher.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

static bool is_in_jobset(void)
{
    return launcher_variable("JOBSET_REPLICAS") || launcher_variable("JOBSET_JOB_INDEX");
}

/* The ranks of each Job follow those of the one before. */
static rh_status identify_in_jobset(struct job_info *info, rh_error *why)
{
    int replicas = 0;
    int replica = 0;
    if (launcher_read_number("JOBSET_REPLICAS", 1, JOB_SIZE_MAX, &replicas, why) != RH_OK ||
        launcher_read_number("JOBSET_JOB_INDEX", 0, replicas - 1, &replica, why) != RH_OK)
        return RH_BAD_CONFIG;
    if (!info->size || info->size % replicas)
        return error_set(
            why, RH_BAD_CONFIG,
            "JOBSET_REPLICAS=%d says that this job is made of as many Jobs; set RAILHEAD_SIZE to %d "
            "times their completions",
            replicas, replicas);
    int pods = info->size / replicas;
    int index = 0;
    rh_status status = launcher_read_number("JOB_COMPLETION_INDEX", 0, pods - 1, &index, why);
    info->rank = replica * pods + index;
    return status;
}

static rh_status identify(struct job_info *info, rh_error *why)
{
    info->spans_hosts = true;
    return is_in_jobset() ? identify_in_jobset(info, why)
                          : launcher_read_place("JOB_COMPLETION_INDEX", NULL, info, why);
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

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    if (!info->size)
        return error_set(
            why, RH_BAD_CONFIG,
            "JOB_COMPLETION_INDEX=%d says that this process is one of several; set RAILHEAD_SIZE "
            "to the Job's completions, or to 1 to run alone",
            info->rank);
    char name[HOST_NAME_LENGTH_MAX + 1];
    find_full_name(env->platform->host.name, name);
    char index[32];
    if (is_in_jobset())
        snprintf(index, sizeof index, "-%s-%s.", launcher_variable("JOBSET_JOB_INDEX"),
                 launcher_variable("JOB_COMPLETION_INDEX"));
    else
        snprintf(index, sizeof index, "-%d.", info->rank);
    char *suffix = strstr(name, index);
    if (!suffix || strchr(name, '.') < suffix)
        return error_set(why, RH_BAD_CONFIG,
                         "this pod is called %s, from which rank 0's name does not follow; give the pods a "
                         "headless Service as their subdomain, or set RAILHEAD_ROOT=host:port",
                         name);
    *suffix = '\0';
    char root[HOST_NAME_LENGTH_MAX + 1];
    snprintf(root, sizeof root, "%s%s.%s", name, is_in_jobset() ? "-0-0" : "-0", suffix + strlen(index));
    return derived_ports_prepare(env->settings, root, name, "", info, why);
}

const struct bootstrap_method bootstrap_kubernetes = {
    .needs_key = true, .identify = identify, .prepare = prepare};
