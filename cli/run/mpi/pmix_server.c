/* This hosts libpmix's server, which Open MPI's ranks talk to. The library calls back on a thread of its own,
 * with no pointer of ours, so there is one server in a process. Each call crosses a socket to the agent's
 * thread. */
#include "base/error.h"
#include "cli/run/mpi/state.h"

#define ADVICE "start the job with mpirun and `railhead mpi`"

#ifndef HAVE_PMIX

rh_status pmix_server_start(struct mpi_service *service, const char *folder, uint16_t *port, rh_error *why)
{
    (void)service, (void)folder;
    *port = 0;
    return error_set(why, RH_BAD_CONFIG,
                     "the program needs PMIx, but this Railhead was built without libpmix; " ADVICE);
}

void pmix_server_take(struct mpi_service *service, const struct agent_message *message)
{
    (void)service, (void)message;
}

#else

#include <dlfcn.h>
#include <errno.h>
#include <event2/buffer.h>
#include <limits.h>
#include <pmix.h>
#include <pmix_server.h>
#include <stdio.h>
#include <sys/socket.h>

#define LIBRARY "libpmix.so.2"

struct upcall {
    enum { UPCALL_INIT, UPCALL_FINALIZE, UPCALL_ABORT, UPCALL_FENCE } kind;
    int rank;
    int code;
    void *data; /* The receiver frees it. */
    size_t length;
    pmix_modex_cbfunc_t release;
    void *release_argument;
};

/* The header's macros call into the library, so structs are filled by hand. */
static struct {
    __typeof__(PMIx_server_init) *init;
    __typeof__(PMIx_server_register_nspace) *register_job;
    __typeof__(PMIx_server_register_client) *register_client;
    __typeof__(PMIx_server_setup_fork) *setup_fork;
    __typeof__(PMIx_generate_regex) *pack_hosts;
    __typeof__(PMIx_generate_ppn) *pack_ranks;
    __typeof__(PMIx_Error_string) *describe;
    int size;
    int upcalls; /* The library's thread writes to this. */
    struct mpi_watch watch;
    struct upcall fence;
    struct evbuffer *gathered;
} server;

/* ---- On the library's thread ---- */

static pmix_status_t pass(const struct upcall *upcall, pmix_status_t success)
{
    return TEMP_FAILURE_RETRY(write(server.upcalls, upcall, sizeof *upcall)) == sizeof *upcall ? success
                                                                                               : PMIX_ERROR;
}

static pmix_status_t on_connected(const pmix_proc_t *client, void *object, pmix_op_cbfunc_t done,
                                  void *argument)
{
    (void)object, (void)done, (void)argument;
    return pass(&(struct upcall){UPCALL_INIT, .rank = (int)client->rank}, PMIX_OPERATION_SUCCEEDED);
}

static pmix_status_t on_finalized(const pmix_proc_t *client, void *object, pmix_op_cbfunc_t done,
                                  void *argument)
{
    (void)object, (void)done, (void)argument;
    return pass(&(struct upcall){UPCALL_FINALIZE, .rank = (int)client->rank}, PMIX_OPERATION_SUCCEEDED);
}

/* The client is never answered: it waits until the launcher ends it. */
static pmix_status_t on_abort(const pmix_proc_t *client, void *object, int code, const char text[],
                              pmix_proc_t targets[], size_t count, pmix_op_cbfunc_t done, void *argument)
{
    (void)object, (void)text, (void)targets, (void)count, (void)done, (void)argument;
    return pass(&(struct upcall){UPCALL_ABORT, .rank = (int)client->rank, .code = code}, PMIX_SUCCESS);
}

/* Only the whole job can fence. */
static pmix_status_t on_fence(const pmix_proc_t members[], size_t count, const pmix_info_t options[],
                              size_t option_count, char *data, size_t length, pmix_modex_cbfunc_t release,
                              void *argument)
{
    (void)options, (void)option_count;
    if (count != (size_t)server.size && !(count == 1 && members->rank == PMIX_RANK_WILDCARD))
        return PMIX_ERR_NOT_SUPPORTED;
    void *copy = command_allocate(length + 1, 1);
    if (length)
        memcpy(copy, data, length);
    pmix_status_t status =
        pass(&(struct upcall){UPCALL_FENCE, .data = copy, length, release, argument}, PMIX_SUCCESS);
    if (status != PMIX_SUCCESS)
        free(copy);
    return status; // NOLINT(clang-analyzer-unix.Malloc): the pointer has crossed the socket
}

static void free_gathered(void *gathered)
{
    evbuffer_free(gathered);
}

/* ---- On the agent's thread ---- */

static void on_upcall(struct mpi_service *service, struct mpi_watch *watch)
{
    for (struct upcall upcall; recv(watch->fd, &upcall, sizeof upcall, MSG_DONTWAIT) == sizeof upcall;
         free(upcall.data)) {
        if (upcall.kind == UPCALL_INIT) {
            mpi_report_init(service, upcall.rank);
        } else if (upcall.kind == UPCALL_FINALIZE) {
            mpi_report_finalize(service, upcall.rank);
        } else if (upcall.kind == UPCALL_ABORT) {
            mpi_report_abort(service, upcall.rank, upcall.code);
        } else if (server.gathered) {
            upcall.release(PMIX_ERR_NOT_SUPPORTED, NULL, 0, upcall.release_argument, NULL, NULL);
        } else {
            server.fence = upcall;
            server.gathered = command_require_memory(evbuffer_new());
            mpi_report_fence(service, MPI_PROTOCOL_PMIX, upcall.data, upcall.length);
        }
    }
}

void pmix_server_take(struct mpi_service *service, const struct agent_message *message)
{
    (void)service;
    struct evbuffer *gathered = server.gathered;
    if (gathered && evbuffer_add(gathered, message->bytes, message->length) != 0)
        command_require_memory(NULL);
    if (!gathered || message->kind != AGENT_MSG_FENCE_END)
        return;
    server.gathered = NULL;
    server.fence.release(PMIX_SUCCESS, (char *)evbuffer_pullup(gathered, -1), evbuffer_get_length(gathered),
                         server.fence.release_argument, free_gathered, gathered);
}

/* ---- Starting ---- */

// NOLINTBEGIN(bugprone-macro-parentheses): an array takes only a bare string
#define INFO(name, kind, member, content)                                                                    \
    ((pmix_info_t){.key = name, .value = {kind, .data.member = (content)}})
// NOLINTEND(bugprone-macro-parentheses)
#define INFO_TEXT(name, content) INFO(name, PMIX_STRING, string, (char *)(content))
#define INFO_NUMBER(name, content) INFO(name, PMIX_UINT32, uint32, (uint32_t)(content))

static rh_status load(rh_error *why)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
#define FIND(member, name) (server.member = (__typeof__(name) *)dlsym(library, #name))
    if (library && FIND(init, PMIx_server_init) && FIND(register_job, PMIx_server_register_nspace) &&
        FIND(register_client, PMIx_server_register_client) && FIND(setup_fork, PMIx_server_setup_fork) &&
        FIND(pack_hosts, PMIx_generate_regex) && FIND(pack_ranks, PMIx_generate_ppn) &&
        FIND(describe, PMIx_Error_string))
        return RH_OK;
#undef FIND
    return error_set(why, RH_BAD_CONFIG,
                     "the program needs PMIx, but %s; install libpmix (Debian: libpmix2), or " ADVICE,
                     dlerror());
}

static rh_status check(pmix_status_t outcome, const char *call, rh_error *why)
{
    if (outcome == PMIX_SUCCESS || outcome == PMIX_OPERATION_SUCCEEDED)
        return RH_OK;
    return error_set(why, RH_SYSTEM, "%s failed: %s", call, server.describe(outcome));
}

/* The ranks have started, so their variables are not needed here. They would make the library a client. */
static rh_status init(const struct mpi_service *service, const char *host, const char *folder, rh_error *why)
{
    for (char **entry = environ; *entry;) {
        char name[64];
        text_copy(name, MIN(sizeof name, strcspn(*entry, "=") + 1), *entry);
        bool is_for_clients =
            !strncmp(name, "PMIX_", strlen("PMIX_")) && !strstr(name, "_MCA_") && getenv(name);
        entry = is_for_clients && unsetenv(name) == 0 ? environ : entry + 1;
    }
    setenv("PMIX_MCA_gds", "hash", 1);

    static pmix_server_module_t module = {.client_connected = on_connected,
                                          .client_finalized = on_finalized,
                                          .abort = on_abort,
                                          .fence_nb = on_fence};
    char name[PMIX_MAX_NSLEN];
    snprintf(name, sizeof name, "%s" PMIX_SERVER_SUFFIX, service->job);
    pmix_info_t options[] = {
        INFO_TEXT(PMIX_SERVER_NSPACE, name),
        INFO(PMIX_SERVER_RANK, PMIX_PROC_RANK, rank, (pmix_rank_t)service->ranks.first),
        INFO_TEXT(PMIX_HOSTNAME, host),
        INFO_TEXT(PMIX_SERVER_TMPDIR, folder),
        INFO_TEXT(PMIX_SYSTEM_TMPDIR, folder),
        INFO(PMIX_TCP_DISABLE_IPV6, PMIX_BOOL, flag, true),
    };
    return check(server.init(&module, options, COUNT_OF(options)), "PMIx_server_init()", why);
}

struct layout_texts {
    struct text hosts;
    struct text ranks; /* Commas separate one host's, and semicolons the hosts. */
    struct text local_ranks;
    int host_count;
};

static void write_ranks(struct text *text, struct rank_range ranks)
{
    for (int i = 0; i < ranks.count; i++)
        text_add(text, "%s%d", i ? "," : text->length ? ";" : "", ranks.first + i);
}

/* Other hosts get made-up names, since only their number matters and two may be called the same. */
static void write_layout(const struct mpi_service *service, const char *host, struct layout_texts *texts)
{
    const struct run_plan *plan = service->plan;
    int first = 0;
    for (const struct layout_run *run = plan->layout; run < plan->layout + plan->layout_count; run++) {
        for (int agent = 0; agent < run->agents; agent++, first += run->ranks) {
            const char *comma = texts->host_count++ ? "," : "";
            if (first == service->ranks.first)
                text_add(&texts->hosts, "%s%s", comma, host);
            else
                text_add(&texts->hosts, "%shost-of-rank-%d", comma, first);
            write_ranks(&texts->ranks, (struct rank_range){first, run->ranks});
        }
    }
    write_ranks(&texts->local_ranks, service->ranks);
}

/* The library derives each rank's place from the two maps. */
static rh_status register_job(const struct mpi_service *service, const char *host, const char *folder,
                              rh_error *why)
{
    struct layout_texts texts = {0};
    write_layout(service, host, &texts);
    char *hosts = command_require_memory(text_finish(&texts.hosts));
    char *ranks = command_require_memory(text_finish(&texts.ranks));
    char *local_ranks = command_require_memory(text_finish(&texts.local_ranks));
    char *host_map = NULL;
    char *rank_map = NULL;
    rh_status status = check(server.pack_hosts(hosts, &host_map), "PMIx_generate_regex()", why);
    if (status == RH_OK)
        status = check(server.pack_ranks(ranks, &rank_map), "PMIx_generate_ppn()", why);
    pmix_info_t facts[] = {
        INFO_TEXT(PMIX_JOBID, service->job),
        INFO_NUMBER(PMIX_JOB_SIZE, server.size),
        INFO_NUMBER(PMIX_UNIV_SIZE, server.size),
        INFO_NUMBER(PMIX_MAX_PROCS, server.size),
        INFO_NUMBER(PMIX_JOB_NUM_APPS, 1),
        INFO_NUMBER(PMIX_APPNUM, 0),
        INFO_NUMBER(PMIX_NUM_NODES, texts.host_count),
        INFO_NUMBER(PMIX_LOCAL_SIZE, service->ranks.count),
        INFO_TEXT(PMIX_LOCAL_PEERS, local_ranks),
        INFO(PMIX_LOCALLDR, PMIX_PROC_RANK, rank, (pmix_rank_t)service->ranks.first),
        INFO_TEXT(PMIX_TMPDIR, folder),
        INFO_TEXT(PMIX_NSDIR, folder),
        INFO(PMIX_TDIR_RMCLEAN, PMIX_BOOL, flag, true),
        INFO_TEXT(PMIX_NODE_MAP, host_map),
        INFO_TEXT(PMIX_PROC_MAP, rank_map),
    };
    pmix_nspace_t job;
    text_copy(job, sizeof job, service->job);
    if (status == RH_OK)
        status = check(server.register_job(job, service->ranks.count, facts, COUNT_OF(facts), NULL, NULL),
                       "PMIx_server_register_nspace()", why);
    free(hosts);
    free(ranks);
    free(local_ranks);
    free(host_map);
    free(rank_map);
    return status;
}

static rh_status register_clients(const struct mpi_service *service, pmix_proc_t *client, rh_error *why)
{
    rh_status status = RH_OK;
    text_copy(client->nspace, sizeof client->nspace, service->job);
    for (int i = 0; i < service->ranks.count && status == RH_OK; i++) {
        client->rank = (pmix_rank_t)(service->ranks.first + i);
        status = check(server.register_client(client, geteuid(), getegid(), NULL, NULL, NULL),
                       "PMIx_server_register_client()", why);
    }
    return status;
}

static rh_status find_port(const pmix_proc_t *client, uint16_t *port, rh_error *why)
{
    char **variables = NULL;
    rh_status status = check(server.setup_fork(client, &variables), "PMIx_server_setup_fork()", why);
    *port = 0;
    for (char **variable = variables; variable && *variable; free(*variable++))
        if (!strncmp(*variable, "PMIX_SERVER_URI", strlen("PMIX_SERVER_URI")) &&
            strstr(*variable, ";tcp4://127."))
            *port = (uint16_t)strtoul(strrchr(*variable, ':') + 1, NULL, 10);
    free(variables);
    return status != RH_OK || *port ? status
                                    : error_set(why, RH_SYSTEM, "libpmix does not listen on loopback");
}

rh_status pmix_server_start(struct mpi_service *service, const char *folder, uint16_t *port, rh_error *why)
{
    char host[HOST_NAME_MAX + 1] = "";
    int ends[2];
    if (gethostname(host, sizeof host - 1) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set_errno(why, errno, "cannot start the PMIx server");
    server.size = service->plan->size;
    server.upcalls = ends[0];
    server.watch = (struct mpi_watch){ends[1], on_upcall};
    if (!mpi_watch_add(service, &server.watch))
        return error_set_errno(why, errno, "cannot start the PMIx server");
    pmix_proc_t client = {0};
    if (load(why) != RH_OK || init(service, host, folder, why) != RH_OK ||
        register_job(service, host, folder, why) != RH_OK || register_clients(service, &client, why) != RH_OK)
        return why->status;
    return find_port(&client, port, why);
}

#endif
