/* This method starts a job by PMIx's put, fence and get, under Open MPI's mpirun and srun --mpi=pmix. libpmix
 * is loaded only here. It counts its users, so MPI may use it before, meanwhile and afterwards. */
#include "base/error.h"
#include "base/thread.h"
#include "oob/bootstrap/launchers/launcher.h"

#include <stdlib.h>
#include <string.h>

#define ADVICE "set shared_directory or RAILHEAD_ROOT, or under srun RAILHEAD_LAUNCHER=slurm"

static bool is_slurms(void)
{
    const char *space = launcher_variable("PMIX_NAMESPACE");
    return space && !strncmp(space, "slurm.", strlen("slurm."));
}

/* Without libpmix, as far as the variables go. */
static rh_status identify(struct job_info *info, rh_error *why)
{
    if (is_slurms())
        return bootstrap_slurm.identify(info, why);
    if (launcher_variable("OMPI_COMM_WORLD_RANK"))
        return launcher_read_place("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", info, why);
    return launcher_read_place("PMIX_RANK", NULL, info, why);
}

#ifndef HAVE_PMIX

bool pmix_is_out_of_reach(void)
{
    return is_slurms();
}

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    (void)env;
    (void)info;
    return error_set(why, RH_BAD_CONFIG,
                     "the launcher speaks PMIx, but this Railhead was built without its header; " ADVICE);
}

const struct bootstrap_method bootstrap_pmix = {.identify = identify, .prepare = prepare};

#else

#include <dlfcn.h>
#include <pmix.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define LIBRARY "libpmix.so.2"

/* The header's macros call into the library, so structs are filled and freed by hand. */
struct client {
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Abort) *abort;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Fence_nb) *fence;
    __typeof__(PMIx_Get) *get;
    __typeof__(PMIx_Error_string) *describe;
    bool connected;
    pmix_proc_t self;
};

/* Whether a host has the library is no ground for a choice that all ranks must make alike. */
bool pmix_is_out_of_reach(void)
{
    return false;
}

/* It is never unloaded, since its thread and its plugins outlast PMIx_Finalize(). */
static rh_status load(struct client *client, rh_error *why)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
#define FIND(member, name) (client->member = (__typeof__(name) *)dlsym(library, #name))
    if (library && FIND(init, PMIx_Init) && FIND(finalize, PMIx_Finalize) && FIND(abort, PMIx_Abort) &&
        FIND(put, PMIx_Put) && FIND(commit, PMIx_Commit) && FIND(fence, PMIx_Fence_nb) &&
        FIND(get, PMIx_Get) && FIND(describe, PMIx_Error_string))
        return RH_OK;
#undef FIND
    error_set(why, RH_BAD_CONFIG,
              "the launcher speaks PMIx, but %s; add its folder to LD_LIBRARY_PATH, " ADVICE, dlerror());
    return RH_BAD_CONFIG;
}

static rh_status check(const struct client *client, pmix_status_t outcome, const char *call, rh_error *why)
{
    if (outcome == PMIX_SUCCESS)
        return RH_OK;
    error_set(why, RH_SYSTEM, "%s failed: %s", call, client->describe(outcome));
    return RH_SYSTEM;
}

/* The library starts a thread, which must not take the program's signals. */
static rh_status connect_to_launcher(struct client *client, rh_error *why)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pmix_status_t outcome = client->init(&client->self, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    client->connected = outcome == PMIX_SUCCESS;
    if (check(client, outcome, "PMIx_Init()", why) == RH_OK)
        return RH_OK;
    error_append(why, "; to do without PMIx, " ADVICE);
    return RH_SYSTEM;
}

/* Gives a value of this type, which the caller frees. */
static rh_status get(const struct client *client, pmix_rank_t rank, const char *name, pmix_data_type_t type,
                     pmix_value_t **value, rh_error *why)
{
    pmix_proc_t owner = client->self;
    owner.rank = rank;
    pmix_key_t key = "";
    text_copy(key, sizeof key, name);
    pmix_status_t outcome = client->get(&owner, key, NULL, 0, value);
    if (outcome == PMIX_SUCCESS && (*value)->type != type) {
        free(*value);
        outcome = PMIX_ERR_TYPE_MISMATCH;
    }
    return check(client, outcome, "PMIx_Get()", why);
}

static rh_status get_count(const struct client *client, const char *name, int *count, rh_error *why)
{
    pmix_value_t *value = NULL;
    rh_status status = get(client, PMIX_RANK_WILDCARD, name, PMIX_UINT32, &value, why);
    if (status != RH_OK)
        return status;
    *count = (int)MIN(value->data.uint32, INT_MAX);
    free(value);
    return RH_OK;
}

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    const char *space = NULL;
    if (launcher_require("PMIX_NAMESPACE", &space, why) != RH_OK)
        return RH_BAD_CONFIG;
    struct client *client = info->state = calloc(1, sizeof *client);
    if (!client)
        return error_no_memory(why);
    rh_status status = load(client, why);
    if (status == RH_OK)
        status = connect_to_launcher(client, why);
    if (status == RH_OK)
        status = get_count(client, PMIX_JOB_SIZE, &info->size, why);
    if (status != RH_OK)
        return status;
    int here = 0;
    info->local = get_count(client, PMIX_LOCAL_SIZE, &here, NULL) == RH_OK && here == info->size;
    launcher_name_job(env->settings, space, info);
    return RH_OK;
}

/* Not every launcher honours PMIX_TIMEOUT, so the wait is timed here. The fence may then outlive it. */
struct barrier {
    sem_t done;
    pmix_status_t outcome;
    atomic_int users;
};

static void barrier_release(struct barrier *barrier)
{
    if (atomic_fetch_sub(&barrier->users, 1) == 1)
        free(barrier);
}

static void on_fenced(pmix_status_t outcome, void *argument)
{
    struct barrier *barrier = argument;
    barrier->outcome = outcome;
    sem_post(&barrier->done);
    barrier_release(barrier);
}

static rh_status fence(const struct client *client, nanos deadline, rh_error *why)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    struct barrier *barrier = malloc(sizeof *barrier);
    if (!barrier)
        return error_no_memory(why);
    *barrier = (struct barrier){.users = 2};
    sem_init(&barrier->done, 0, 0);
    pmix_status_t outcome = client->fence(NULL, 0, &collect, 1, on_fenced, barrier);
    if (outcome != PMIX_SUCCESS) { /* and no callback comes */
        free(barrier);
        return outcome == PMIX_OPERATION_SUCCEEDED ? RH_OK : check(client, outcome, "PMIx_Fence()", why);
    }

    rh_status status =
        !semaphore_wait_until(&barrier->done, deadline)
            ? error_set(why, RH_TIMEOUT, "some rank has not called rh_init(); PMIx does not tell which")
            : check(client, barrier->outcome, "PMIx_Fence()", why);
    barrier_release(barrier);
    return status;
}

static void name_round(const struct job_info *info, const struct round *round, pmix_key_t key)
{
    snprintf(key, sizeof(pmix_key_t), "railhead.%u.%u", info->serial, round->number);
}

static rh_status share(struct job_info *info, struct round *round, const void *bytes, size_t length,
                       rh_error *why)
{
    const struct client *client = info->state;
    pmix_key_t key = "";
    name_round(info, round, key);
    pmix_value_t own = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)bytes, length}};
    rh_status status = check(client, client->put(PMIX_GLOBAL, key, &own), "PMIx_Put()", why);
    if (status == RH_OK)
        status = check(client, client->commit(), "PMIx_Commit()", why);
    return status == RH_OK ? fence(client, round->deadline, why) : status;
}

static rh_status fetch(struct job_info *info, const struct round *round, int rank, void *bytes, size_t length,
                       rh_error *why)
{
    pmix_key_t key = "";
    name_round(info, round, key);
    pmix_value_t *value = NULL;
    rh_status status = get(info->state, (pmix_rank_t)rank, key, PMIX_BYTE_OBJECT, &value, why);
    if (status != RH_OK)
        return status;
    if (value->data.bo.size >= length)
        memcpy(bytes, value->data.bo.bytes, length);
    else
        status = error_set(why, RH_PROTOCOL, "the launcher has cut it short");
    free(value->data.bo.bytes);
    free(value);
    return status;
}

static void abort_job(struct job_info *info, int status, const char *message)
{
    const struct client *client = info->state;
    client->abort(status, message, NULL, 0);
}

/* A process cannot safely start PMIx anew: Open MPI refuses to, and a launcher that notices the old
 * connection's end late drops the process from its next fence. So one use is kept until the process exits. */
static _Atomic pid_t keeper;
static __typeof__(PMIx_Finalize) *finalize_at_exit;

static void end_kept_use(void)
{
    if (keeper == getpid())
        finalize_at_exit(NULL, 0);
}

static bool keep_use(const struct client *client)
{
    if (!atomic_compare_exchange_strong(&keeper, &(pid_t){0}, getpid()))
        return false;
    finalize_at_exit = client->finalize;
    return atexit(end_kept_use) == 0;
}

static void release(struct job_info *info)
{
    struct client *client = info->state;
    if (client->connected && !keep_use(client))
        client->finalize(NULL, 0);
    free(client);
}

const struct bootstrap_method bootstrap_pmix = {.identify = identify,
                                                .prepare = prepare,
                                                .share = share,
                                                .fetch = fetch,
                                                .abort = abort_job,
                                                .release = release};

#endif
