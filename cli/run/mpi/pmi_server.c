/* This is the server's side of the PMI-1 wire protocol, which MPICH and Intel MPI speak. Each request is a
 * line, and gets a line in reply. Every agent holds all values. At a barrier it sends the new ones of its own
 * ranks, each as a key and a value that end with zeros. */
#include "base/descriptor.h"
#include "cli/run/job/environment.h"
#include "cli/run/mpi/state.h"
#include "oob/bootstrap/launchers/pmi_reply.h"

#include <event2/buffer.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SPACE_MAX = 256, KEY_MAX = 64, VALUE_MAX = 1024 };

struct pmi_client {
    struct mpi_watch watch;
    int rank;
    bool at_barrier;
    struct evbuffer *incoming; /* It is made on first use. */
};

struct pmi_server {
    void *values; /* This is a tsearch() tree of keys, each followed by its value. */
    struct evbuffer *fresh;
    int at_barrier;
    struct pmi_client clients[];
};

/* ---- Values ---- */

static int compare_keys(const void *one, const void *other)
{
    return strcmp(one, other);
}

static const char *after(const char *string)
{
    return string + strlen(string) + 1;
}

static void store(struct pmi_server *server, const char *key, const char *value)
{
    char *pair = command_allocate(strlen(key) + strlen(value) + 2, 1);
    stpcpy(stpcpy(pair, key) + 1, value);
    char **node = command_require_memory(tsearch(pair, &server->values, compare_keys));
    if (*node != pair)
        free(*node);
    *node = pair;
}

/* The mapping tells which ranks share a host. Without one that fits, MPICH compares host names. */
static void store_mapping(struct pmi_server *server, const struct run_plan *plan)
{
    struct text text = {0};
    text_add(&text, "(vector");
    for (int i = 0, first = 0; i < plan->layout_count; first += plan->layout[i++].agents)
        text_add(&text, ",(%d,%d,%d)", first, plan->layout[i].agents, plan->layout[i].ranks);
    text_add(&text, ")");
    char *mapping = command_require_memory(text_finish(&text));
    store(server, "PMI_process_mapping", strlen(mapping) < VALUE_MAX ? mapping : "");
    free(mapping);
}

/* ---- Requests ---- */

/* A client reads each reply before it asks again, so there is always room. */
static PRINTF_LIKE(2, 3) void reply(const struct pmi_client *client, const char *format, ...)
{
    char line[PMI_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    send(client->watch.fd, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void put(struct pmi_server *server, const struct pmi_client *client, const char *key,
                const char *value)
{
    if (!key || !value || strlen(value) > VALUE_MAX) {
        reply(client, "cmd=put_result rc=-1 msg=invalid_key_or_value\n");
        return;
    }
    store(server, key, value);
    if (evbuffer_add_printf(server->fresh, "%s%c%s%c", key, 0, value, 0) < 0)
        command_require_memory(NULL);
    reply(client, "cmd=put_result rc=0 msg=success\n");
}

static void get(struct pmi_server *server, const struct pmi_client *client, const char *key)
{
    char **node = key ? tfind(key, &server->values, compare_keys) : NULL;
    if (node)
        reply(client, "cmd=get_result rc=0 msg=success value=%s\n", after(*node));
    else
        reply(client, "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
}

static void enter_barrier(struct mpi_service *service, struct pmi_client *client)
{
    struct pmi_server *server = service->pmi;
    if (client->at_barrier)
        return;
    client->at_barrier = true;
    if (++server->at_barrier < service->ranks.count)
        return;
    size_t length = evbuffer_get_length(server->fresh);
    mpi_report_fence(service, MPI_PROTOCOL_PMI, evbuffer_pullup(server->fresh, -1), length);
    evbuffer_drain(server->fresh, length);
}

/* A client that asks for a later version falls back to this one, or gives up. */
static void init(struct mpi_service *service, const struct pmi_client *client, const char *version)
{
    mpi_report_init(service, client->rank);
    reply(client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d\n",
          version && !strcmp(version, "1") ? 0 : -1);
}

/* Returns false if the request is unknown. */
static bool serve(struct mpi_service *service, struct pmi_client *client, const struct pmi_reply *request)
{
    const char *command = pmi_reply_get(request, "cmd");
    if (!strcmp(command, "get")) {
        get(service->pmi, client, pmi_reply_get(request, "key"));
    } else if (!strcmp(command, "put")) {
        put(service->pmi, client, pmi_reply_get(request, "key"), pmi_reply_get(request, "value"));
    } else if (!strcmp(command, "barrier_in")) {
        enter_barrier(service, client);
    } else if (!strcmp(command, "init")) {
        init(service, client, pmi_reply_get(request, "pmi_version"));
    } else if (!strcmp(command, "get_maxes")) {
        reply(client, "cmd=maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d\n", SPACE_MAX, KEY_MAX,
              VALUE_MAX);
    } else if (!strcmp(command, "get_appnum")) {
        reply(client, "cmd=appnum rc=0 appnum=0\n");
    } else if (!strcmp(command, "get_universe_size")) {
        reply(client, "cmd=universe_size rc=0 size=%d\n", service->plan->size);
    } else if (!strcmp(command, "get_my_kvsname")) {
        reply(client, "cmd=my_kvsname rc=0 kvsname=%s\n", service->job);
    } else if (!strcmp(command, "finalize")) {
        mpi_report_finalize(service, client->rank);
        reply(client, "cmd=finalize_ack rc=0\n");
    } else if (!strcmp(command, "abort")) {
        const char *code = pmi_reply_get(request, "exitcode");
        mpi_report_abort(service, client->rank, code ? (int)strtol(code, NULL, 10) : EXIT_FAILURE);
    } else {
        return false;
    }
    return true;
}

static void refuse(struct mpi_service *service, const struct pmi_client *client, const char *line)
{
    enum { SHOWN_MAX = 40 };
    char text[256];
    snprintf(text, sizeof text,
             "rank %d has asked for \"%.*s\", which this launcher does not serve; to spawn processes or "
             "publish names, start the job with mpiexec and `railhead mpi`",
             client->rank, (int)MIN(SHOWN_MAX, strcspn(line, " \n")), line);
    text_sanitize(text);
    mpi_report_failure(service, text);
}

static void on_readable(struct mpi_service *service, struct mpi_watch *watch)
{
    struct pmi_client *client = (struct pmi_client *)watch;
    if (!client->incoming)
        client->incoming = command_require_memory(evbuffer_new());
    char bytes[PMI_LINE_MAX];
    ssize_t count = read(watch->fd, bytes, sizeof bytes);
    if (count <= 0 || evbuffer_add(client->incoming, bytes, (size_t)count) != 0) {
        mpi_watch_remove(service, watch);
        close(watch->fd);
        watch->fd = -1;
        return;
    }
    for (;;) {
        char line[PMI_LINE_MAX + 1] = "";
        size_t available = (size_t)evbuffer_copyout(client->incoming, line, PMI_LINE_MAX);
        const char *newline = memchr(line, '\n', available);
        if (!newline && available < PMI_LINE_MAX)
            return;
        size_t length = newline ? (size_t)(newline - line) + 1 : available;
        evbuffer_drain(client->incoming, length);
        struct pmi_reply request;
        if (!pmi_reply_parse(line, length, &request) || !serve(service, client, &request))
            refuse(service, client, line);
    }
}

/* ---- The server ---- */

bool pmi_server_open(struct mpi_service *service)
{
    struct pmi_server *server = service->pmi =
        command_allocate(1, sizeof *server + (size_t)service->ranks.count * sizeof *server->clients);
    server->fresh = command_require_memory(evbuffer_new());
    store_mapping(server, service->plan);
    /* MPICH refuses to choose when it also sees the variables of PMIx. */
    return setenv("MPIR_CVAR_PMI_VERSION", "1", 0) == 0 &&
           job_env_export_number("PMI_SIZE", service->plan->size) &&
           job_env_export_number("MPI_LOCALNRANKS", service->ranks.count);
}

int pmi_server_add_rank(struct mpi_service *service, int rank)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    struct pmi_client *client = &service->pmi->clients[rank - service->ranks.first];
    *client = (struct pmi_client){{ends[0], on_readable}, .rank = rank};
    if (mpi_watch_add(service, &client->watch))
        return ends[1];
    descriptor_close(ends[0]);
    descriptor_close(ends[1]);
    return -1;
}

void pmi_server_take(struct mpi_service *service, const struct agent_message *message)
{
    struct pmi_server *server = service->pmi;
    const char *key = message->bytes;
    const char *end = key + message->length;
    for (; key < end && !end[-1] && after(key) < end; key = after(after(key)))
        store(server, key, after(key));
    if (message->kind != AGENT_MSG_FENCE_END)
        return;
    server->at_barrier = 0;
    for (struct pmi_client *client = server->clients; client < server->clients + service->ranks.count;
         client++) {
        client->at_barrier = false;
        reply(client, "cmd=barrier_out rc=0\n");
    }
}
